import { TidemarkError } from "../errors.js";
import { DAY } from "../time/duration.js";
import { formatTime } from "../time/moment.js";
import { ALL_TIME, hull, intersect, type Span } from "../time/span.js";

/** Some of one table's buckets, in ISO 8601. */
export interface TargetSpan {
  readonly target: string;
  readonly from: string;
  readonly to: string;
}

function parse({ from, to }: TargetSpan): Span {
  return { from: Date.parse(from), to: Date.parse(to) };
}

/** The re-run that replaces all of these spans. The finest level must come first. */
export function forceCommand(job: string, spans: readonly TargetSpan[]): string {
  const finest = spans.filter(({ target }) => target === spans[0]?.target).map(parse);
  // A coarser bucket is replaced along with the finer ones in it, and forcing all of it could erase more.
  const others = spans.map(parse).filter((span) => intersect([span], finest).length === 0);
  const { from, to } = hull([...finest, ...others]) as Span;
  return `tidemark rerun ${job} --from ${formatTime(from)} --to ${formatTime(Math.min(to, ALL_TIME.to - DAY))} --force`;
}

export function holdError(job: string, held: readonly TargetSpan[]): TidemarkError {
  const own = held.filter(({ target }) => target === held[0]?.target);
  const where = `${own.length > 1 ? `in ${own.length} spans ` : ""}from ${own[0]?.from} to ${own.at(-1)?.to}`;
  return new TidemarkError(
    "HELD",
    `${own[0]?.target} is held ${where}, because the source has lost rows that were counted there`,
    {
      hint:
        "If they were purged, declare source.retention. If they were wrong, erase them here too with " +
        `"${forceCommand(job, held)}". If they come back, the hold ends by itself.`,
    },
  );
}
