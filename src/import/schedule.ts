import { DateTime } from "luxon";
import { type Diagnostics, Untranslatable } from "./diagnostics.js";
import type { TokenReader } from "./tokens.js";
import { DAY_SECONDS, HOUR_SECONDS, MINUTE_SECONDS, unitSeconds, WEEK_SECONDS } from "./units.js";

/** Reads what follows ON SCHEDULE. Returns its cron expression, or nothing once it is refused. */
export function readSchedule(reader: TokenReader, diagnostics: Diagnostics): string | undefined {
  const { line } = reader;
  if (reader.take("at")) {
    readTime(reader);
    diagnostics.refuse(line, "a one-off AT schedule", "Give it an EVERY schedule, or leave it in Doris.");
    return undefined;
  }
  reader.expect("every");
  const count = reader.next("a number", "number").value;
  const unit = reader.next("a unit of time", "word").value;
  const starts = reader.take("starts") ? readTime(reader) : undefined;
  if (reader.isAt("ends")) {
    diagnostics.refuse(reader.line, "ENDS", "Remove it, and delete the job file when the job should stop.");
    reader.at++;
    readTime(reader);
  }

  const seconds = /^\d+$/.test(count) ? Number(count) * (unitSeconds(unit) ?? 0) : 0;
  const start = starts === undefined ? undefined : diagnostics.attempt(() => parseStart(starts, line));
  const cron = toCron(seconds, start ?? DateTime.utc(2001, 1, 1));
  if (cron === undefined) {
    const remedy = "Use an interval that divides a minute, an hour or a day, or exactly one day or one week.";
    diagnostics.refuse(line, `EVERY ${count} ${unit.toUpperCase()}, which cron cannot express`, remedy);
  }
  if (start === undefined && seconds > MINUTE_SECONDS) {
    diagnostics.note(`With no STARTS time the old job ran counting from its creation; "${cron}" runs on the clock.`);
  }
  if (start !== undefined && start.toMillis() > Date.now()) {
    diagnostics.note(
      `STARTS '${starts}' sets only the times that the job runs at: Tidemark does not wait for that date.`,
    );
  }
  return cron;
}

function readTime(reader: TokenReader): string | undefined {
  return reader.take("current_timestamp") ? undefined : reader.next("a time in quotes", "string").value;
}

/** A wall clock, held in UTC so that no daylight saving moves it. */
function parseStart(text: string, line: number): DateTime {
  const match = /^(\d{4})[-/](\d\d?)[-/](\d\d?)(?:[ T]+(\d\d?):(\d\d)(?::(\d\d)(?:\.0+)?)?)?$/i.exec(text.trim());
  const [year, month, day, hour, minute, second] = (match ?? []).slice(1).map((part) => Number(part ?? 0));
  const start = match && DateTime.fromObject({ year, month, day, hour, minute, second }, { zone: "utc" });
  if (start?.isValid) return start;
  throw new Untranslatable(line, `STARTS '${text}'`, "Write a real time as 'YYYY-MM-DD HH:MM:SS', with no zone.");
}

function toCron(seconds: number, start: DateTime): string | undefined {
  const { second, minute, hour, weekday } = start;
  const join = (fields: string) => (second === 0 ? fields : `${second} ${fields}`);
  if (seconds === WEEK_SECONDS) return join(`${minute} ${hour} * * ${weekday % 7}`);
  if (seconds === DAY_SECONDS) return join(`${minute} ${hour} * * *`);
  if (seconds % HOUR_SECONDS === 0 && DAY_SECONDS % seconds === 0)
    return join(`${minute} ${step(seconds / HOUR_SECONDS, hour, 23)} * * *`);
  if (seconds % MINUTE_SECONDS === 0 && HOUR_SECONDS % seconds === 0)
    return join(`${step(seconds / MINUTE_SECONDS, minute, 59)} * * * *`);
  return MINUTE_SECONDS % seconds === 0 ? `${step(seconds, second, 59)} * * * * *` : undefined;
}

function step(every: number, start: number, last: number): string {
  if (every === 1) return "*";
  return start % every === 0 ? `*/${every}` : `${start % every}-${last}/${every}`;
}
