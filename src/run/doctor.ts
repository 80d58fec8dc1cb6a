import { compileJob } from "../define/compile.js";
import type { JobDefinition } from "../define/definition.js";
import type { Database, Target } from "../engines/engine.js";
import { type Checked, failure, ok, type Verdict, warning } from "../engines/findings.js";
import { TidemarkError } from "../errors.js";
import { roughDuration } from "../time/duration.js";
import { parseMoment } from "../time/moment.js";
import { createRunner } from "./create-runner.js";
import { MAX_CLOCK_SKEW_MS } from "./rollup/checks.js";
import { runDue } from "./scheduler.js";

export type Finding = Checked & {
  /** Unset for a finding about the server. */
  readonly job?: string;
  /** Null for a job whose file cannot be read. */
  readonly connection: string | null;
};

async function checkClock(engine: Database): Promise<Verdict> {
  const before = Date.now();
  const clock = await engine.now();
  // The clock was read at some moment of the round trip, so a slow reply is no skew.
  const skew = clock < before ? clock - before : Math.max(clock - Date.now(), 0);
  if (Math.abs(skew) <= MAX_CLOCK_SKEW_MS)
    return ok(`the clock is within ${roughDuration(MAX_CLOCK_SKEW_MS)} of this host's`);
  return warning(
    `the database's clock is ${roughDuration(Math.abs(skew))} ${skew > 0 ? "ahead of" : "behind"} this host's`,
    "Keep both in time with NTP. Passes follow the database's clock, and this host's wakes them.",
  );
}

async function rollUp(engine: Target, definition: JobDefinition): Promise<void> {
  const runner = createRunner(compileJob(definition), engine);
  const span = { from: parseMoment("-1d"), to: parseMoment("-1s") };
  const passes = [
    ...(await runDue(runner, { kind: undefined, now: undefined, shouldStop: () => false, isCancelled: () => false })),
    await runner.rerun(span, { force: false, dryRun: false }),
  ];
  const { levels, errors } = await runner.verify({ ...span, show: 1, repair: false }, true);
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
