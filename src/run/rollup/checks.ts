import type { Tables } from "../../engines/engine.js";
import { type Checked, type Checks, failure, ok, runChecks, warning } from "../../engines/findings.js";
import { hasCode } from "../../errors.js";
import { marked } from "../../plan/owed.js";
import type { Progress } from "../../plan/progress.js";
import { SECOND } from "../../time/duration.js";
import { isTimeless } from "../../time/grain.js";
import { formatTime } from "../../time/moment.js";
import { holdError, reportHeld } from "../holds.js";
import { refuseConflicts } from "../ownership/check.js";
import type { JobEngine, JobWithEngine } from "../ownership/job-engine.js";
import { inspect, ownershipCheckOf } from "./inspect.js";

export const MAX_CLOCK_SKEW_MS = 5 * SECOND;

interface CheckContext {
  readonly engine: JobEngine;
  readonly tables: Tables;
  readonly stored: Progress | undefined;
}

const JOB_CHECKS: Checks<CheckContext> = {
  async target({ engine, tables, stored }) {
    const { job, levels, schema } = tables;
    const check = await ownershipCheckOf(engine, await inspect({ engine, job }, false)).catch((error: unknown) => {
      // A right is missing, which the check of grants reports with its GRANT.
      if (!hasCode(error, "FAILED")) throw error;
    });
    refuseConflicts(job, check?.conflicts ?? []);
    const told = levels.map((level) => `${level.name} ${schema.missing.includes(level) ? "will be created" : "fits"}`);
    const exposure = stored ? undefined : await tables.exposure?.();
    return ok(told.join(", ") + (exposure ? `. It waits for "tidemark apply", since ${exposure}` : ""));
  },
  async retention({ tables: { job, levels }, stored }) {
    if (isTimeless(job.targets[0].grain)) return [];
    const held = stored ? reportHeld(stored, levels, (level) => marked(stored, level, "held")) : [];
    if (held.length > 0) return failure(holdError(job.name, held));
    if (job.source.retention !== undefined) return ok("source.retention is set");
    if (stored?.horizon === undefined) return ok("source.retention is unset, so nothing expires");
    return warning(
      `source.retention is unset, but the source has lost its rows from before ${formatTime(stored.horizon)}`,
      'If it is still purged, set that to how long it keeps its rows, such as "30d". Otherwise set it to that date.',
    );
  },
  async watermark({ engine, tables: { job }, stored }) {
    const latest = Math.max(...Object.values(stored?.watermarks ?? {}));
    if (!stored || latest <= (await engine.now()) + MAX_CLOCK_SKEW_MS) return [];
    return warning(
      `its last pass is dated ${formatTime(latest)}, so the database's clock was ahead then or is behind now`,
      `Correct the clock, and run "tidemark verify ${job.name} --repair".`,
    );
  },
};

export async function checkRollup({ engine, job }: JobWithEngine): Promise<Checked[]> {
  try {
    // The target check reads it again, and reports the failure.
    const stored = await engine.state.read(job.name).catch(() => undefined);
    const tables = await engine.bind(job, stored?.rebuilding);
    return [...(await runChecks(JOB_CHECKS, { engine, tables, stored })), ...((await tables.examine?.()) ?? [])];
  } catch (error) {
    return [{ check: "source", ...failure(error) }];
  }
}
