// Dimensions and measures that keep their names, and are now computed in another way. Nothing shows whether their old
// values mean the same as their new ones, so the old ones are set apart until `--trust-history` says that they do.
import type { DefinitionChange } from "../../plan/definition.js";
import type { BoundJob } from "../../plan/level.js";
import { addBlank, blankIn, levelProgress, owe, widenAll } from "../../plan/owed.js";
import type { Progress } from "../../plan/progress.js";
import { forgetUnkeyed, unkeyedIn } from "../../plan/unkeyed.js";
import { coverageOf, firstIn, type JobContext } from "./context.js";

function editedKeys({ levels }: BoundJob): string[] {
  return [...new Set(levels.flatMap(({ origin }) => origin?.editedKeys ?? []))];
}

/** Whether `--trust-history` has anything to decide for a job that has run. */
export function hasEdits(tables: BoundJob, stored: Progress, change: DefinitionChange | undefined): boolean {
  const isNew = change !== undefined && editedKeys(tables).length + change.editedMeasures.length > 0;
  return isNew || (stored.setApart !== undefined && !stored.rebuilding);
}

/**
 * Before a change is applied with no `--trust-history`: records the edits that a later one can still take in. Those must
 * be the only cause of their marks, and a rebuild does not keep all the values that an earlier edit set apart.
 */
export function recordEdits({ tables, progress }: JobContext, change: DefinitionChange): void {
  const earlier = change.rekeyed.length > 0 ? undefined : progress.setApart;
  const isWhole = (name: string): boolean =>
    Object.values(progress.levels).every(({ blank = {} }) => !Object.hasOwn(blank, name)) &&
    !tables.levels.some(({ origin }) => origin?.former && [...origin.newValues, ...origin.stateless].includes(name));
  const measures = [...new Set([...(earlier?.measures ?? []), ...change.editedMeasures.filter(isWhole)])].filter(
    (name) => Object.hasOwn(tables.levels[0].signature.measures, name) && !change.addedMeasures.includes(name),
  );
  const keys = editedKeys(tables).filter((name) => unkeyedIn(progress, name).length === 0);
  const dimensions = [...new Set([...(earlier?.dimensions ?? []), ...keys])];
  if (measures.length + dimensions.length > 0) progress.setApart = { measures, dimensions };
  else delete progress.setApart;
}

/** Lets the old values that were set apart merge with the new ones. */
export async function trustEdits(context: JobContext): Promise<void> {
  const { tables, progress } = context;
  const { measures = [], dimensions = [] } = progress.setApart ?? {};
  delete progress.setApart;
  for (const name of dimensions) forgetUnkeyed(progress, name);
  const applied = tables.levels.filter(({ name }) => Object.hasOwn(progress.levels, name));
  // Coarsest first, since a level may know of its NULLs only through the marks of its input.
  for (const level of applied.toReversed()) {
    const state = levelProgress(progress, level);
    if (level.input || (state.carry && !state.carry.from)) {
      const from = (await firstIn(context, level)) ?? Infinity;
      for (const [measure, to] of Object.entries(blankIn(progress, level)).filter(([name]) =>
        measures.includes(name),
      )) {
        const holes = widenAll(level, [{ from, to }]);
        addBlank(state, measure, holes);
        owe(progress, level, "backfill", holes);
      }
      continue;
    }
    const left = Object.entries(state.blank ?? {}).filter(([name]) => !measures.includes(name));
    if (left.length > 0) state.blank = Object.fromEntries(left);
    else delete state.blank;
  }
}

/** For `plan` and `apply`, if some of the job's history cannot be computed again. */
export function editNotes(context: JobContext, change: DefinitionChange, isTrusted: boolean): string[] {
  const { job, levels } = context.tables;
  const coverage = coverageOf(context);
  if (coverage.protected(levels[0]).length + coverage.held(levels[0]).length === 0) return [];
  const edited = isTrusted ? [] : [...editedKeys(context.tables), ...change.editedMeasures];
  const retyped = change.changes
    .flatMap((each) => (each.type === "measure" && each.how === "changed" ? [each.name] : []))
    .filter((name) => change.addedMeasures.includes(name) && !change.newlyMerged.includes(name));
  const apart = (names: readonly string[]): string =>
    `History that cannot be computed again has no new values of ${names.join(", ")}. A query for them is refused there`;
  const nulls = ", and a coarser bucket that would add old values of a measure to new ones has NULL";
  const notes: string[] = [];
  if (edited.length > 0) {
    const command = `"tidemark apply ${job.name} --trust-history"`;
    notes.push(
      `${apart(edited)}${nulls}. If old and new mean the same, as when a column is only renamed, run ${command}.`,
    );
  }
  if (retyped.length > 0)
    notes.push(`${apart(retyped)}${nulls}. Their stored state differs, so that cannot be changed.`);
  return notes;
}
