import { TidemarkError } from "../errors.js";
import { describeColumn, lacksFor, spanOf } from "../plan/lacks.js";
import type { Level } from "../plan/level.js";
import { marked, owedAt } from "../plan/owed.js";
import { unkeyedIn } from "../plan/unkeyed.js";
import { nameOfKey } from "../plan/upstream.js";
import { isTimeless } from "../time/grain.js";
import { formatTime } from "../time/moment.js";
import { ALL_TIME, hull, intersect, type Span, subtract } from "../time/span.js";
import { type Choice, fitting, hasDimensions, hasSameBuckets, hasSameGroups, type Setting } from "./choose.js";

/** Why some of the time cannot be answered, and what would answer it. */
interface Reason {
  readonly spans: readonly Span[];
  readonly cause: string;
  readonly remedy: string;
}

/** Faults that no table can make up for. */
function lossesOf({ bound: { job, levels }, supply, request }: Setting, { measures }: Choice): Reason[] {
  return [
    {
      spans: supply.held,
      cause: "the source seems to have lost rows there, so its buckets are held",
      remedy: `If the rows were purged, declare source.retention. "tidemark status ${job.name}" gives the other way out.`,
    },
    {
      spans: supply.gaps,
      cause: "it has a gap there, whose rows expired before they were counted",
      remedy: 'Ask for a range without it. Or load the rows again, and run "tidemark rerun --force" over it.',
    },
    ...(supply.progress.following?.waits ?? [])
      .filter(({ isRoutine }) => !isRoutine)
      .map((wait) => ({
        spans: [levels[0].calendar.widen(wait)],
        cause: `it depends on the job "${nameOfKey(wait.job)}", which does not have all of that time`,
        remedy: `"tidemark status ${nameOfKey(wait.job)}" says why.`,
      })),
    ...lacksFor(supply.progress, measures, request.dimensions).map((lack) => ({
      spans: [levels[0].calendar.widen(spanOf(lack))],
      cause: `${describeColumn(lack.column)} of the job "${nameOfKey(lack.job)}" was added or changed later`,
      remedy:
        (lack.isWhole ? "Ask for a later range." : "Leave out what reads that column, or ask for a later range.") +
        (lack.isSetApart ? " If its old values mean the same, apply the job that edited it with --trust-history." : ""),
    })),
  ];
}

/** Why the levels that suit the query lack the time. */
function shortagesOf(setting: Setting, { measures }: Choice, suited: readonly Level[]): Reason[] {
  const { coverage, progress } = setting.supply;
  const run = `Run "tidemark run ${setting.bound.job.name}", or wait for its runner.`;
  const withInputs = (level: Level): Level[] => [level, ...(level.input ? withInputs(level.input) : [])];
  const owed = suited
    .flatMap(withInputs)
    .flatMap((level) => [...owedAt(progress, level), ...marked(progress, level, "unread")]);
  return [
    { spans: progress.rebuilding ? [ALL_TIME] : [], cause: "its tables are being rebuilt", remedy: run },
    { spans: progress.pending?.length ? [ALL_TIME] : owed, cause: "it has yet to compute that time", remedy: run },
    {
      spans: setting.supply.fresh,
      cause: "the source may have rows there that no tick has counted",
      remedy: "Set live to false, or ask for a level's own step.",
    },
    ...setting.request.dimensions.map((dimension) => ({
      spans: unkeyedIn(progress, dimension),
      cause: `the dimension ${dimension} was added or changed later`,
      remedy: "Neither group nor filter by it, or ask for a later range.",
    })),
    ...suited.flatMap((level) => [
      {
        spans: coverage.removed(level),
        cause: `keep has removed that time from ${level.name}`,
        remedy: "Ask for a step, a zone and a range that a coarser level fits, or for a later range.",
      },
      ...measures.map((measure) => ({
        spans: subtract(setting.supply.level(level, []), setting.supply.level(level, [measure])),
        cause: `the measure ${measure} was added or changed later`,
        remedy: "Leave that measure out, or ask for a later range.",
      })),
    ]),
  ];
}

function describeLevels({ bound, answers }: Setting): string {
  const dimensionsOf = (level: Level): string =>
    (level.dimensions ?? answers.dimensions.map(({ name }) => name)).join(", ") || "nothing";
  const levels = bound.levels.map((level) => `${level.calendar.grain.name} by ${dimensionsOf(level)}`);
  return `The levels are ${levels.join("; ")}, in ${bound.zone.name}.`;
}

/** Why no level suits the query. */
function misfitOf(setting: Setting, { measures, isMerged, lacking }: Choice, suited: readonly Level[]): Reason {
  const { answers, bound } = setting;
  const levels = describeLevels(setting);
  if (suited.length > 0) {
    const cause = `${suited.map(({ name }) => name).join(" and ")} cannot be shown to have all its rows there`;
    return { spans: lacking, cause, remedy: `"tidemark verify ${bound.job.name}" shows what is missing.` };
  }
  const unmerged = measures.find((measure) => !answers.merges(isMerged ? bound.levels[0] : "source", measure));
  if (unmerged === undefined) {
    const remedy = `Ask for a step, a zone and a range on a level's edges. ${levels}`;
    return { spans: lacking, cause: "no level has buckets that fit inside the ones asked for", remedy };
  }
  return {
    spans: lacking,
    cause: `${bound.job.shape.type === "query" ? "a query" : `the measure ${unmerged}`} cannot be merged, and no level has just these buckets and groups`,
    remedy: `Ask for a level's step and zone, and group by all its dimensions. ${levels}`,
  };
}

function whyNotSource({ answers, supply, request, bound }: Setting, spans: readonly Span[]): string {
  if (answers.isSourceElsewhere) return "the source is in another database";
  if (!request.isLive) return "the source is read only with live";
  if (supply.sighting.isSourceHidden)
    return "row-level security shows this user other rows of the source than it shows the job";
  if (intersect(spans, supply.closed).length > 0) return "that time is closed, so the source is not read";
  if (intersect(spans, supply.coverage.protected(bound.levels[0])).length > 0) return "the source's rows have expired";
  return "the source cannot stand in";
}

function incomplete({ bound }: Setting, spans: readonly Span[], why: string, hint: string): TidemarkError {
  const { from, to } = hull(spans) as Span;
  const time = isTimeless(bound.levels[0].calendar.grain)
    ? "the query"
    : `${spans.length > 1 ? "parts of " : ""}${formatTime(from)} to ${formatTime(to)}`;
  return new TidemarkError("INCOMPLETE", `it cannot answer ${time}: ${why}`, { hint });
}

export function refusalOf(setting: Setting, choice: Choice): TidemarkError {
  const { bound, answers } = setting;
  const { lacking, measures, isMerged } = choice;
  const suited = bound.levels.filter((level) => {
    const hasShape = isMerged
      ? hasDimensions(setting, level) && measures.every((measure) => answers.merges(level, measure))
      : hasSameGroups(setting, level) && hasSameBuckets(level, choice);
    return hasShape && intersect(fitting(level.calendar, choice, [choice.range]), lacking).length > 0;
  });
  const applies = ({ spans }: Reason): boolean => intersect(spans, lacking).length > 0;
  const loss = lossesOf(setting, choice).find(applies);
  const shortage = suited.length > 0 ? shortagesOf(setting, choice, suited).find(applies) : undefined;
  const { spans, cause, remedy } = loss ?? shortage ?? misfitOf(setting, choice, suited);
  const named = intersect(spans, lacking);
  const why = loss ? cause : `${cause}, and ${whyNotSource(setting, named)}`;
  const hint = !loss && setting.supply.sighting.isSourceHidden ? "Set live to false." : remedy;
  return incomplete(setting, named, why, hint);
}

export function purgeRefusal(setting: Setting, spans: readonly Span[]): TidemarkError {
  return incomplete(
    setting,
    spans,
    "the query needs the source there, which has lost rows that the job counted",
    'If they were purged, declare source.retention. If they were wrong, run "tidemark rerun --force" over that time.',
  );
}
