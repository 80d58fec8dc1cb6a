import type { Tables } from "../../engines/engine.js";
import { unsupported } from "../../engines/registry.js";
import { badJob } from "../../errors.js";
import { hash } from "../../hash.js";
import { formersAfterChange, knownColumns, pendingFormers } from "../../plan/carry.js";
import { type Change, describeChange, describeChanges, notesOnDropped, whyUnapplied } from "../../plan/changes.js";
import { type DefinitionChange, definitionChange, storedInputs, unappliedMeasures } from "../../plan/definition.js";
import type { Progress } from "../../plan/progress.js";
import type { Adopted } from "../ownership/adopt.js";
import { checkOwnership, type OwnershipCheck } from "../ownership/check.js";
import type { JobEngine, JobWithEngine } from "../ownership/job-engine.js";
import { checkPolicies, unapplied } from "../refusals.js";
import type { ApplyReport } from "../report.js";
import { checkSourceTime } from "../source-time.js";
import type { View } from "./views.js";

/** A job matched to its tables and its stored progress. Nothing has been written. */
export interface Inspection {
  readonly tables: Tables;
  readonly stored: Progress | undefined;
  readonly statements: readonly string[];
  /** Set when the job's file has changed since it was last applied. */
  readonly change?: DefinitionChange & { readonly suffix: string; readonly isCursorLost: boolean };
}

/** Whether a job tracked by xid must start a new cursor, and so be rebuilt. Throws where it cannot be tracked. */
function lacksCursor({ job, cursor }: Tables): boolean {
  if (!cursor && job.track?.by === "xid") throw unsupported.cursor();
  return cursor?.isValid === false;
}

/** With `mayChange` false, a changed definition is refused. */
export async function inspect({ engine, job }: JobWithEngine, mayChange: boolean): Promise<Inspection> {
  const stored = await engine.state.read(job.name);
  if (stored?.queue) {
    throw badJob(
      "its progress is that of a queue rollup, whose history would be erased by recomputing it",
      "Give this job a new name and new targets.",
    );
  }
  // Without the state that `apply` is about to add, a level or a view that merges it would be refused.
  const awaited = stored ? unappliedMeasures(job, stored) : [];
  const mendsLabels = Object.values(stored?.levels ?? {}).some(({ signature }) => !signature.reads);
  const inputs = stored && storedInputs(stored);
  const dropped = stored && knownColumns(stored);
  const current = await engine.bind(job, {
    ...stored?.rebuilding,
    mendsLabels,
    ...(awaited.length > 0 && { adding: awaited }),
    formers: stored && pendingFormers(stored.levels),
    inputs,
    dropped,
  });
  await checkSourceTime(current.timeChecks, stored);
  const edits = stored ? definitionChange(current, stored).changes : [];
  checkPolicies(current.levels, edits);
  const isCursorLost = lacksCursor(current) && stored !== undefined;
  if (!mayChange && edits.length === 0 && current.cursor && (isCursorLost || !(await current.cursor.isInstalled()))) {
    throw badJob(
      isCursorLost
        ? `${describeChange({ type: "cursor" })}, as after a dump and restore`
        : "its source is not set up for tracking by xid",
      `Run "tidemark apply ${job.name}", which alters the source${isCursorLost ? " if need be and rebuilds the job" : ""}.`,
    );
  }
  const changes: readonly Change[] = isCursorLost && edits.length === 0 ? [{ type: "cursor" }] : edits;
  if (!stored || changes.length === 0) return { tables: current, stored, statements: current.schema.changes() };
  if (!mayChange) throw unapplied(job.name, whyUnapplied(changes));
  const previous = stored.rebuilding?.previous ?? stored.levels;
  // An unfinished rebuild is given up, so it is the targets' own columns that must fit.
  const targets = stored.rebuilding ? await engine.bind(job, { adding: awaited, inputs, dropped }) : current;
  const found = definitionChange(targets, { ...stored, levels: previous });
  // The targets were not written during a rebuild that is now abandoned, so they must catch up.
  const newRows = found.newRows || isCursorLost || stored.rebuilding !== undefined;
  const decisive = current.levels.map(({ signature: { key, rows, measures } }) => ({ key, rows, measures }));
  const newTypes = [...changes, ...found.changes].filter(({ type }) => type === "input");
  const suffix = `__new_${hash([...decisive, ...describeChanges(newTypes)]).slice(0, 6)}`;
  const widened = new Map([...found.widened].filter(([name]) => !found.rekeyed.includes(name)));
  const adding = [...found.addedMeasures, ...(newRows ? ["*"] : [])];
  const formers = formersAfterChange(current.levels, previous, found.rekeyed);
  const tables = await engine.bind(job, {
    suffix,
    levels: found.rekeyed,
    adding,
    inputs,
    formers,
    dropped,
    widened,
    mendsLabels,
  });
  checkRetyped(tables, found.retyped);
  const change = { ...found, changes, newRows, suffix, isCursorLost };
  return { tables, stored, statements: tables.schema.changes(), change };
}

export async function ownershipCheckOf(engine: JobEngine, inspection: Inspection): Promise<OwnershipCheck | undefined> {
  const subject = { ...inspection, job: inspection.tables.job, isChanged: inspection.change !== undefined };
  return engine.ownership && checkOwnership(engine.ownership, subject);
}

/** Refuses a changed measure whose existing column cannot hold its new values. */
function checkRetyped({ levels }: Tables, retyped: readonly string[]): void {
  for (const { name, narrow } of levels) {
    const misfit = narrow?.find(({ measure }) => retyped.includes(measure));
    if (!misfit) continue;
    throw badJob(
      `the target "${name}" holds "${misfit.column}" as ${misfit.type}, which would round or distort the changed measure`,
      `Give the measure a new name, or change that column to ${misfit.needed}.`,
    );
  }
}

/** What `plan` and `apply` both report. `views` are those to create, and `notes` come last. */
export function reportApply(
  { tables: { job, schema, cursor }, statements, change }: Inspection,
  views: readonly View[],
  adopted: Adopted | undefined,
  notes: readonly string[],
): ApplyReport {
  const { changes = [], rekeyed = [] } = change ?? {};
  return {
    job: job.name,
    changes: describeChanges(changes),
    ddl: [...(cursor?.sourceChanges ?? []), ...statements, ...views.flatMap(([, ddl]) => ddl)],
    notes: [
      ...(adopted?.notes ?? []),
      ...schema.notes,
      ...(cursor?.notes ?? []),
      ...rekeyed.map((name) => `${name} is built anew, and then swapped in. The old table is kept.`),
      ...notesOnDropped(changes),
      ...notes,
    ],
    adoptions: adopted?.adoptions ?? [],
  };
}
