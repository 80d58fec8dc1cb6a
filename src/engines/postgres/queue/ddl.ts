import { badJob } from "../../../errors.js";
import { misfit } from "../../sql/fit.js";
import type { Layout } from "../../sql/layout.js";
import type { Server } from "../catalog.js";
import { changes } from "../ddl.js";
import { id, tableId } from "../dialect.js";
import { rounds } from "../write/merge.js";
import { type BoundQueue, type BoundRollup, holds } from "./bind.js";
import { addBlankColumn, blankColumn } from "./blank.js";
import { createDeadLetters } from "./dead-letters.js";

export function queueChanges({ rollups, deadLetters }: BoundQueue, server: Server): string[] {
  const targets = rollups.flatMap((rollup) => [...changes(rollup, server), ...fit(rollup)]);
  return [...new Set(targets), ...(deadLetters.exists ? [] : [createDeadLetters(deadLetters)])];
}

/** What merging asks of an existing target, beyond what a replace does. */
function fit(rollup: BoundRollup): string[] {
  const [layout] = rollup.levels;
  if (!layout.existing) return [];
  const alter = `ALTER TABLE ${tableId(layout.table)}`;
  const rounding = layout.values.find((slot) => rounds(rollup, slot));
  if (rounding) {
    throw misfit(
      layout,
      `holds "${rounding.name}" as ${rounding.type}, which would round it at every batch`,
      `Run: ${alter} ALTER ${id(rounding.name)} TYPE ${rounding.field.type};`,
    );
  }
  return layout.values
    .filter(({ field }) => !field.isState)
    .flatMap(({ exists, field: { name, measure } }) => {
      const state = layout.values.filter(({ field }) => field.isState && field.measure === measure);
      const lacking = exists && state.find((slot) => !slot.exists);
      if (lacking) throw cannotMerge(layout, name, `has no column "${lacking.name}"`);
      if (exists) return [];
      const left = [...state.map((slot) => slot.name), blankColumn(name)].find((column) => holds(layout, column));
      if (left) throw misfit(layout, `has "${left}" from an earlier measure`, `Run: ${alter} DROP ${id(left)};`);
      if (Buffer.byteLength(blankColumn(name)) > rollup.dialect.maxNameBytes) {
        throw badJob(`the name "${blankColumn(name)}" is longer than this database allows`, "Shorten the measure's.");
      }
      return addBlankColumn(layout, name);
    });
}

export function cannotMerge(layout: Layout, measure: string, why: string): Error {
  return misfit(
    layout,
    `${why}, so the measure ${measure} cannot be merged`,
    "Give the measure a new name, or name a new target.",
  );
}
