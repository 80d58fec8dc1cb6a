import { createWriteStream } from "node:fs";
import type { Writable } from "node:stream";
import { type Level, type Logger, pino } from "pino";
import { LIMITS } from "../define/limits.js";
import { describeError } from "../errors.js";
import type { RunEvents } from "../run/events.js";
import { MINUTE } from "../time/duration.js";
import { counted, printable } from "./text.js";

/** Passes log lines on without ever waiting for their reader. Lines that do not fit in the backlog are dropped. */
class LogStream {
  /** Lines that were dropped, or could not be written, since the start. */
  dropped = 0;
  /** Called once the reader has caught up, with the number of lines that it has missed. */
  onResume: (missed: number) => void = () => {};
  readonly #output: Writable;
  #reported = 0;

  constructor(output: Writable) {
    // A failed write is counted by its callback.
    this.#output = output.on("error", () => {});
  }

  write(line: string): void {
    if (this.#output.writableLength > LIMITS.logBacklogBytes) this.dropped += 1;
    else this.#output.write(Buffer.from(line), (error) => this.#afterWrite(error));
  }

  #afterWrite(error: Error | null | undefined): void {
    if (error) this.dropped += 1;
    const missed = this.dropped - this.#reported;
    if (error || missed === 0 || this.#output.writableLength > 0) return;
    this.#reported = this.dropped;
    this.onResume(missed);
  }
}

export type { Logger };

/** The most lines a minute about one error. In an outage, every job fails with the same error. */
const MAX_REPEATS = 3;

/** Logs to stderr: a JSON object per line, or short lines for a person. A slow reader never holds up a job. */
export async function createLogger(asJson: boolean): Promise<{ log: Logger; droppedLines: () => number }> {
  // `process.stderr` does not block on a pipe, but does on a terminal that is paused.
  const stream = new LogStream(
    process.stderr.isTTY ? createWriteStream("", { fd: 2, autoClose: false }) : process.stderr,
  );
  const format = asJson ? (line: string): string => line : await formatForPeople();
  const log = pino(
    { base: null, timestamp: pino.stdTimeFunctions.isoTime, formatters: { level: (level: string) => ({ level }) } },
    { write: (line) => stream.write(format(line)) },
  );
  stream.onResume = (dropped) =>
    log.warn({ dropped }, `dropped ${counted(dropped, "log line")} that stderr did not take`);
  return { log, droppedLines: () => stream.dropped };
}

async function formatForPeople(): Promise<(line: string) => string> {
  const { prettyFactory } = await import("pino-pretty");
  return prettyFactory({ hideObject: true, messageFormat: (entry) => printable(String(entry.msg)), colorize: true });
}

export function logPasses(events: RunEvents, log: Logger): void {
  const shouldLog = limitRepeats(log);
  events.on("retry", (job, cause) => {
    const error = describeError(cause);
    if (shouldLog("warn", "retries", job, error)) log.warn({ job, error }, `${job}: retrying: ${error}`);
  });
  events.on("pass", (report) => {
    const { job, kind, outcome, rowsWritten, durationMs, error, spared = [], notes = [] } = report;
    const remarks = [...spared.map(({ target, from, to }) => `Spared ${target} from ${from} to ${to}.`), ...notes];
    const level = outcome === "failure" ? "error" : outcome === "skipped" || remarks.length > 0 ? "warn" : "info";
    if (error && remarks.length === 0 && !shouldLog(level, "passes", job, error)) return;
    const result = error ? `${outcome}: ${error}` : `wrote ${counted(rowsWritten, "row")} in ${durationMs} ms.`;
    log[level](report, [`${job}: ${kind} ${result}`, ...remarks].join(" "));
  });
}

/** Says whether an error still deserves a line. The rest are summed up in one, a minute after the first. */
function limitRepeats(log: Logger): (level: Level, what: string, job: string, error: string) => boolean {
  const tallies = new Map<string, { seen: number; jobs: Set<string> }>();
  return (level, what, job, error) => {
    const key = `${what} ${error}`;
    const tally = tallies.get(key) ?? { seen: 0, jobs: new Set<string>() };
    if (tally.seen === 0) {
      tallies.set(key, tally);
      setTimeout(() => {
        tallies.delete(key);
        const [repeats, jobs] = [tally.seen - MAX_REPEATS, [...tally.jobs]];
        if (repeats > 0)
          log[level]({ repeats, jobs, error }, `${repeats} more ${what} of ${counted(jobs.length, "job")}: ${error}`);
      }, MINUTE).unref();
    }
    tally.seen += 1;
    if (tally.seen > MAX_REPEATS) tally.jobs.add(job);
    return tally.seen <= MAX_REPEATS;
  };
}
