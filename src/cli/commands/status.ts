import { Command } from "commander";
import { describeError } from "../../errors.js";
import { counted, formatCount } from "../../observe/text.js";
import { describeColumn } from "../../plan/lacks.js";
import { describeOrphan, type Orphan } from "../../run/drop/orphans.js";
import { holdError } from "../../run/holds.js";
import { describeUnclosed } from "../../run/report.js";
import type { JobStatus } from "../../run/status.js";
import { roughDuration, SECOND } from "../../time/duration.js";
import { printResult, withApp } from "../context.js";
import { exitCodeOf } from "../exit.js";
import {
  PASS_COLUMNS,
  passCells,
  print,
  printAfterClose,
  printErrors,
  printHoldsAndGaps,
  printTable,
  printUncounted,
  shortSpans,
  shortTime,
  warn,
} from "../output.js";

export function statusCommand(): Command {
  return new Command("status")
    .description("show progress and recent passes")
    .argument("[job...]", "default: all; one job shows more")
    .option("--check", "exit 1 if any job is failing or stale")
    .action(async (jobs: string[], { check }: { check?: boolean }, command: Command) => {
      const result = await withApp(command, (app) => app.status({ jobs }));
      printResult(command, result, ({ jobs: statuses, orphans = [], errors }) => {
        if (statuses.length > 0)
          printTable(["job", "state", "last tick", "newest bucket", "horizon", "owed"], statuses.map(summary));
        for (const status of statuses) printDetails(status, statuses.length === 1);
        for (const status of statuses) {
          printHoldsAndGaps(status.job, status.held, status.gaps);
          printUncounted(status.job, status.uncounted);
          printClosed(status);
          printDeadLetters(status);
          printLag(status);
          printWaits(status);
          printPause(status);
          printAlerts(status);
        }
        printOrphans(orphans);
        printErrors(errors);
      });
      const unwell = check ? result.jobs.filter(({ state }) => state === "failing" || state === "stale") : [];
      if (unwell.length > 0) warn(`check failed: ${unwell.map(({ job, state }) => `${job} is ${state}`).join(", ")}`);
      process.exitCode = exitCodeOf(result.errors ?? []) || Number(unwell.length > 0);
    });
}

function summary({ job, state, lastSuccess, levels, horizon, owedSeconds }: JobStatus): string[] {
  const owed = owedSeconds > 0 ? roughDuration(owedSeconds * SECOND) : "-";
  return [job, state, shortTime(lastSuccess), shortTime(levels[0]?.anchor), shortTime(horizon), owed];
}

/** These have lines of their own, which say more. */
const PRINTED_ELSEWHERE = new Set(["TidemarkHistoryHeld", "TidemarkHistoryGap", "TidemarkNewDeadLetters"]);

function printAlerts({ job, alerts, passes }: JobStatus): void {
  const printed = passes.find(({ error }) => error !== undefined)?.error;
  for (const { name, kind, message } of alerts) {
    if (PRINTED_ELSEWHERE.has(name) || message === printed) continue;
    print(`${job}: ${name === "TidemarkPassFailing" ? `the ${kind} fails: ` : ""}${message}`);
  }
}

function printPause({ job, pausedAt, uncountedExpireAt }: JobStatus): void {
  const expiry = uncountedExpireAt ? ` Uncounted rows start to expire at ${shortTime(uncountedExpireAt)}.` : "";
  if (pausedAt) print(`${job}: paused since ${shortTime(pausedAt)}.${expiry}`);
}

/** Those that are running are most likely another project's, so they share one line. */
function printOrphans(orphans: readonly Orphan[]): void {
  for (const orphan of orphans.filter(({ mayBeRunning }) => !mayBeRunning))
    print(
      `${orphan.job}: ${describeOrphan(orphan)}. If no project has it any more, see "tidemark drop ${orphan.job}".`,
    );
  const running = orphans.filter(({ mayBeRunning }) => mayBeRunning).map(({ job }) => job);
  if (running.length > 0)
    print(`With no job file here, but run lately, perhaps by another project: ${running.join(", ")}.`);
}

const WAITS = {
  owed: "has still to write",
  held: "holds",
  gap: "has a gap in",
  paused: "is paused, and has not written",
  stale: "is stale, and has not written",
  rewritten: "has rewritten",
};

function printWaits({ job, waitingFor }: JobStatus): void {
  const byCause = new Map<string, string[]>();
  for (const { job: upstream, reason, column = "", from, to } of waitingFor) {
    if (reason === "changed") {
      const time = to ? `before ${shortTime(to)}` : "at any time";
      print(
        `${job}: it is not whole ${time}, because ${describeColumn(column)} of ${upstream} was added or changed later.`,
      );
      continue;
    }
    const cause = `${upstream} ${WAITS[reason]}`;
    const span = `${from ? shortTime(from) : "its start"} to ${to ? shortTime(to) : "now"}`;
    byCause.set(cause, [...(byCause.get(cause) ?? []), span]);
  }
  for (const [cause, spans] of byCause) {
    const earlier = spans.length > 1 ? ` and ${counted(spans.length - 1, "earlier span")}` : "";
    print(`${job}: it is not whole, because ${cause} its source from ${spans.at(-1)}${earlier}.`);
  }
}

function printClosed({ job, closedThrough, unclosed, afterClose }: JobStatus): void {
  if (closedThrough) print(`${job}: closed through ${shortTime(closedThrough)}.`);
  if (unclosed) print(`${job}: ${describeUnclosed(unclosed)}`);
  printAfterClose(job, afterClose);
}

function printLag({ job, sourceLagSeconds }: JobStatus): void {
  if (sourceLagSeconds)
    print(`${job}: its source is a standby that is ${roughDuration(sourceLagSeconds * SECOND)} behind.`);
}

function printDeadLetters({ job, queue }: JobStatus): void {
  if (!queue?.deadLetters) return;
  const { deadLetters, deadLetterTable, lastError } = queue;
  print(`${job}: dead letters in ${deadLetterTable}: ${formatCount(deadLetters)}. Last error: ${lastError ?? "-"}`);
}

function printDetails(
  { job, state, levels, passes, held, countedFrom, auditedAt, lateness, suggestedLookback }: JobStatus,
  isOnlyJob: boolean,
): void {
  if (isOnlyJob && passes.length > 0) {
    print();
    const rows = passes.map((pass) => [shortTime(pass.at), ...passCells(pass)]);
    printTable(["at", ...PASS_COLUMNS], rows);
  }
  const failure = passes.find(({ error }) => error !== undefined);
  // A hold that stands is printed below.
  const isRepeated = held.length > 0 && failure?.error === describeError(holdError(job, held));
  if (failure && !isRepeated && (isOnlyJob || state === "failing")) {
    const times = failure.firstAt ? ` (${failure.attempts} attempts since ${shortTime(failure.firstAt)})` : "";
    print(`${job}: the ${failure.kind} at ${shortTime(failure.at)} failed${times}: ${failure.error}`);
  }
  for (const { target, owed } of isOnlyJob ? levels : [])
    if (owed.length > 0) print(`${job}: ${target} owes ${shortSpans(owed)}.`);
  for (const { target, keep = "everything", removedBefore } of isOnlyJob ? levels : []) {
    const removed = removedBefore ? ` Its rows from before ${shortTime(removedBefore)} are removed.` : "";
    if (removed || keep !== "everything") print(`${job}: ${target} keeps ${keep}.${removed}`);
  }
  if (isOnlyJob && countedFrom)
    print(
      `${job}: counted from ${shortTime(countedFrom)}${auditedAt ? `, and last audited at ${shortTime(auditedAt)}` : ""}.`,
    );
  if (isOnlyJob && lateness.length > 0) {
    print(
      `${job}: sweeps repaired ${lateness.map(({ within, rows }) => `${counted(rows, "row")} within ${within}`).join(", ")}.`,
    );
  }
  if (suggestedLookback)
    print(`${job}: with lookback: "${suggestedLookback}", ticks would have caught 95% of what sweeps repaired.`);
}
