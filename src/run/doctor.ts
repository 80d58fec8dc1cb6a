import { EventEmitter } from "node:events";
import { compileJob } from "../define/compile.js";
import type { Job } from "../define/job.js";
import { isQueueJob } from "../define/queue-job.js";
import type { JobDefinition } from "../define/rollup.js";
import type { Database, Tables, Target } from "../engines/engine.js";
import { type Checked, type Checks, failure, ok, runChecks, type Verdict, warning } from "../engines/findings.js";
import { hasCode, TidemarkError } from "../errors.js";
import type { Progress } from "../plan/progress.js";
import { roughDuration, SECOND } from "../time/duration.js";
import { formatTime, parseMoment } from "../time/moment.js";
import { runDue } from "./due.js";
import { Gate } from "./gate.js";
import type { JobEngine } from "./ownership/job-engine.js";
import { refuseContested, surveyTables } from "./ownership/survey.js";
import { inspect } from "./prepare.js";
import { examineQueue } from "./queue-doctor.js";
import { rerun } from "./rerun.js";
import { Runner } from "./runner.js";
import { verify } from "./verify.js";

const MOST_SKEW = 5 * SECOND;

export type Finding = Checked & {
  /** Unset for a finding about the server. */
  readonly job?: string;
  /** Null for a job whose file cannot be read. */
  readonly connection: string | null;
};

interface Subject {
  readonly engine: JobEngine;
  readonly writer: Tables;
  readonly stored: Progress | undefined;
}

const JOB_CHECKS: Checks<Subject> = {
  async target({ engine, writer: { job, levels, schema } }) {
    const inspection = await inspect(engine, job, false);
    const subject = { job, ...inspection, isChanged: false };
    const survey = await (engine.ownership && surveyTables(engine.ownership, subject))?.catch((error: unknown) => {
      // A right is missing, which the check of grants reports with its GRANT.
      if (!hasCode(error, "FAILED")) throw error;
    });
    refuseContested(job.name, survey?.contested ?? []);
    const told = levels.map((level) => `${level.name} ${schema.missing.includes(level) ? "will be created" : "fits"}`);
    return ok(told.join(", "));
  },
  async retention({ writer: { job } }) {
    if (job.targets[0].grain.unit === "all") return [];
    if (job.source.retention !== undefined) return ok("source.retention is set");
    return warning(
      "source.retention is unset, so where the source ends is inferred, and one stray old row defeats that",
      'Set it to how long the source keeps its rows, such as "30d", or to "forever".',
    );
  },
  async watermark({ engine, writer: { job }, stored }) {
    const latest = Math.max(...Object.values(stored?.watermarks ?? {}));
    if (!stored || latest <= (await engine.now()) + MOST_SKEW) return [];
    return warning(
      `its last pass is dated ${formatTime(latest)}, so the database's clock was ahead then or is behind now`,
      `Correct the clock, and run "tidemark verify ${job.name} --repair".`,
    );
  },
};

async function checkClock(engine: Database): Promise<Verdict> {
  const before = Date.now();
  const clock = await engine.now();
  // It was read at some moment in between, so a slow reply is no skew.
  const skew = clock < before ? clock - before : Math.max(clock - Date.now(), 0);
  if (Math.abs(skew) <= MOST_SKEW) return ok(`the clock is within ${roughDuration(MOST_SKEW)} of this host's`);
  return warning(
    `the database's clock is ${roughDuration(Math.abs(skew))} ${skew > 0 ? "ahead of" : "behind"} this host's`,
    "Keep both in time with NTP. Passes follow the database's clock, and this host's wakes them.",
  );
}

async function rollUp(engine: Target, definition: JobDefinition): Promise<void> {
  const runner = new Runner(compileJob(definition), engine, new EventEmitter(), new Gate(1));
  const span = { from: parseMoment("-1d"), to: parseMoment("-1s") };
  const passes = [
    ...(await runDue(runner, { kind: undefined, now: undefined, shouldStop: () => false, isCalledOff: () => false })),
    await rerun(runner, span, false),
  ];
  const { levels, errors } = await verify(runner, { ...span, show: 1, repair: false });
  const error = [...passes, ...errors].find((each) => each.error)?.error;
  if (error) throw new TidemarkError("FAILED", error);
  const wrong = levels.find(({ spans }) => spans.length > 0);
  if (wrong) throw new TidemarkError("FAILED", `${wrong.target} differs from its input: ${JSON.stringify(wrong.rows)}`);
}

/** A server that does not answer gives the one finding "connection". `deep` also tries things on scratch tables. */
export async function examineServer(engine: Database, deep: boolean, shouldStop: () => boolean): Promise<Checked[]> {
  try {
    const clock = await checkClock(engine);
    return [
      { check: "clock", ...clock },
      ...((await engine.examine?.(deep ? { rollUp, shouldStop } : undefined)) ?? []),
    ];
  } catch (error) {
    return [{ check: "connection", ...failure(error) }];
  }
}

export async function examineJob(engine: JobEngine, job: Job): Promise<Checked[]> {
  if (isQueueJob(job)) return examineQueue(engine, job);
  try {
    // The target check reads it again, and reports the failure.
    const stored = await engine.state.read(job.name).catch(() => undefined);
    const writer = await engine.bind(job, stored?.rebuilding);
    return [...(await runChecks(JOB_CHECKS, { engine, writer, stored })), ...((await writer.examine?.()) ?? [])];
  } catch (error) {
    return [{ check: "source", ...failure(error) }];
  }
}
