// Dimensions and measures that keep their names, and are now computed in another way. Nothing shows whether their old
// values mean the same as their new ones, so the old ones are set apart until `--trust-history` says that they do.
import type { DefinitionChange } from "../../plan/definition.js";
import { moveEditions } from "../../plan/editions.js";
import type { BoundJob } from "../../plan/level.js";
import { addBlank, blankIn, levelProgress, owe, widenAll } from "../../plan/owed.js";
import type { Progress } from "../../plan/progress.js";
import { forgetUnkeyed, unkeyedIn } from "../../plan/unkeyed.js";
import { coverageOf, firstIn, type JobContext } from "./context.js";

interface Edits {
  readonly measures: readonly string[];
  readonly dimensions: readonly string[];
}

function editedKeys({ levels }: BoundJob): string[] {
  return [...new Set(levels.flatMap(({ origin }) => origin?.editedKeys ?? []))];
}

/**
 * What the last change set apart, and `--trust-history` now takes in. With a new change the flag speaks of that change,
 * so it reaches back only to a measure that gets its old definition again.
 */
function trustedNow({ levels }: BoundJob, stored: Progress, change: DefinitionChange | undefined): Edits {
  // A rebuild that is under way goes on setting values apart.
  const { measures = {}, dimensions = [] } = (!stored.rebuilding && stored.setApart) || {};
  if (!change) return { measures: Object.keys(measures), dimensions };
  const isTakenBack = (name: string): boolean => measures[name] === levels[0].signature.measures[name];
  const isOnlyMeasures = change.changes.every(({ type }) => type === "measure");
  return { measures: isOnlyMeasures ? change.editedMeasures.filter(isTakenBack) : [], dimensions: [] };
}

/** What `--trust-history` has done to a job that had run. */
export function trustNote(tables: BoundJob, stored: Progress, change: DefinitionChange | undefined): string {
  const { measures, dimensions } = trustedNow(tables, stored, change);
  const names = change ? [...editedKeys(tables), ...change.editedMeasures] : [...dimensions, ...measures];
  return names.length > 0
    ? `The last edit of ${names.join(", ")} is taken to keep the meaning of the stored values.`
    : "--trust-history counts only when a target is first adopted, or a dimension or a measure is edited, so it changed nothing.";
}

/** Before a change is applied with no `--trust-history`: records those of its edits that are the only cause of their marks. */
export function recordEdits({ tables, progress }: JobContext, change: DefinitionChange): void {
  const states = Object.values(progress.levels);
  const isWhole = (name: string): boolean =>
    !change.addedMeasures.includes(name) &&
    states.every(({ blank = {} }) => !Object.hasOwn(blank, name)) &&
    !tables.levels.some(({ origin }) => origin?.former && [...origin.newValues, ...origin.stateless].includes(name));
  const measures = Object.entries(states[0]?.signature.measures ?? {}).filter(
    ([name]) => change.editedMeasures.includes(name) && isWhole(name),
  );
  const dimensions = editedKeys(tables).filter((name) => unkeyedIn(progress, name).length === 0);
  if (measures.length + dimensions.length > 0)
    progress.setApart = { measures: Object.fromEntries(measures), dimensions };
}

/** Tells the job's followers which columns a change gives a new meaning. */
export function raiseEditions({ tables, progress }: JobContext, change: DefinitionChange, isTrusted: boolean): void {
  const added = change.addedMeasures.filter((name) => ![...change.newlyMerged, ...change.restarted].includes(name));
  moveEditions(progress, [...added, ...(isTrusted ? [] : [...change.editedMeasures, ...editedKeys(tables)])], 1);
}

/** Lets old values that were set apart merge with the new ones. */
export async function trustEdits(context: JobContext, change: DefinitionChange | undefined): Promise<void> {
  const { tables, progress } = context;
  const { measures, dimensions } = trustedNow(tables, progress, change);
  if (measures.length + dimensions.length === 0) return;
  delete progress.setApart;
  moveEditions(progress, [...measures, ...dimensions], -1);
  for (const name of dimensions) forgetUnkeyed(progress, name);
  // Coarsest first, since a level may know of its NULLs only through the marks of its input.
  for (const level of tables.levels.toReversed()) {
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
      `${apart(edited)}${nulls}. If old and new mean the same, as when a column is only renamed, run ${command} before any other change.`,
    );
  }
  if (retyped.length > 0)
    notes.push(`${apart(retyped)}${nulls}. Their stored state differs, so that cannot be changed.`);
  return notes;
}
