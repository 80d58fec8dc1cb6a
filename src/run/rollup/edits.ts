// Dimensions and measures that keep their names, and are now computed in another way.
import type { DefinitionChange } from "../../plan/definition.js";
import type { BoundJob } from "../../plan/level.js";
import { coverageOf, type JobContext } from "./context.js";

export function editedNames({ levels }: BoundJob, change: DefinitionChange | undefined): string[] {
  return [...new Set([...levels.flatMap(({ origin }) => origin?.editedKeys ?? []), ...(change?.editedMeasures ?? [])])];
}

/** For `plan` and `apply`, if some of the job's history cannot be computed again. */
export function editNotes(context: JobContext, change: DefinitionChange): string[] {
  const { job, levels } = context.tables;
  const names = editedNames(context.tables, change);
  const coverage = coverageOf(context);
  if (names.length === 0 || coverage.protected(levels[0]).length + coverage.held(levels[0]).length === 0) return [];
  const nulls = change.editedMeasures.length > 0 ? ", and a coarser bucket that would add both has NULL" : "";
  return [
    `History that cannot be computed again keeps the old values of ${names.join(", ")}. They are not mixed with the new ` +
      `ones: a query for them is refused there${nulls}. If both mean the same, as when a column is only renamed, ` +
      `make this change with "tidemark apply ${job.name} --trust-history".`,
  ];
}
