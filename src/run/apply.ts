import type { Moment } from "../time/moment.js";
import type { AdoptionReport } from "./ownership/adopt.js";
import type { ApplyChoices, Inspection } from "./prepare.js";
import { adoptTables } from "./preview.js";
import type { PassReport } from "./report.js";
import { RERUN_WAIT_MS } from "./rerun.js";
import type { Runner } from "./runner.js";
import { dueViews } from "./upkeep.js";

export interface ApplyReport {
  readonly job: string;
  /** How its definition differs from the one last applied. */
  readonly changes: readonly string[];
  readonly ddl: readonly string[];
  readonly notes: readonly string[];
  /** The tables and views that only `--adopt` takes. */
  readonly adoptions: readonly AdoptionReport[];
}

export function notesOn({ writer, change }: Inspection): string[] {
  return [
    ...writer.schema.notes,
    ...(writer.cursor?.notes ?? []),
    ...(change?.rekeyed ?? []).map(
      (name) => `${name} is built anew, back to the horizon, and then swapped in. The old table is kept.`,
    ),
    ...(change?.summary.some((line) => line.includes("dropped"))
      ? ["What was dropped stays in the database, but is no longer kept up."]
      : []),
  ];
}

/** Creates what is missing and follows a changed definition. New tables are filled and swapped in before it returns. */
export async function apply(
  runner: Runner,
  now: Moment | undefined,
  choices: ApplyChoices,
): Promise<ApplyReport & { passes: PassReport[] }> {
  const options = { now, waitMs: RERUN_WAIT_MS };
  const { adopt, trustHistory } = choices;
  const adopted = adopt
    ? await runner.read(() => adoptTables(runner.engine, runner.job, now, trustHistory, options.waitMs))
    : undefined;
  const prepared = await runner.prepare({ ...options, apply: choices });
  const { writer, progress, statements, change, stored } = prepared;
  const notes = [...(adopted?.notes ?? []), ...notesOn(prepared), ...prepared.notes];
  if (trustHistory && stored)
    notes.push("--trust-history counts only when a target is first adopted, so it changed nothing.");
  const views = dueViews(writer, progress, true).flatMap(([, ddl]) => ddl);
  const pass = progress.rebuilding && (await runner.pass({ ...options, kind: "backfill" }));
  if (!pass) await runner.keepUp(options, progress, true);
  return {
    job: runner.job.name,
    changes: change?.summary ?? [],
    ddl: [...(writer.cursor?.sourceChanges ?? []), ...statements, ...views],
    notes,
    adoptions: adopted?.adoptions ?? [],
    passes: pass ? [pass] : [],
  };
}
