// Finds the columns that a follower reads, and that its upstreams added or edited later. Owes the buckets that this changes.
import { isDeepStrictEqual } from "node:util";
import type { Job } from "../../define/job.js";
import { isNamed, type Uses, usesOf, usesOfAll } from "../../define/named-columns.js";
import type { FollowedLink, Lack } from "../../plan/dependency-state.js";
import { ALL_COLUMNS, lacksIn, namesOf, straddling } from "../../plan/lacks.js";
import { addBlank, blankOf, bucketsOf, levelProgress, marked, owe } from "../../plan/owed.js";
import { columnsOf, type Look, type UpstreamColumn } from "../../plan/upstream.js";
import { clip, intersect, type Span } from "../../time/span.js";
import { coverageOf, type JobContext } from "../rollup/context.js";

type ReadColumn = UpstreamColumn & { readonly uses: Uses };

function readColumns(job: Job, look: Look, columns: readonly UpstreamColumn[]): ReadColumn[] {
  return columns.flatMap((column) => {
    const isWhole = column.name === ALL_COLUMNS || isNamed(column.name, look.link.viewed ?? []);
    const uses = isWhole ? usesOfAll(job) : usesOf(job, column.name);
    return uses ? [{ ...column, uses }] : [];
  });
}

/** Undefined if nothing is left of it. */
function settled({ tables, progress }: JobContext, { kept, ...lack }: Omit<Lack, "to">): Lack | undefined {
  // The levels above may have older rows than the finest.
  const first = marked(progress, tables.levels[0], "removed").length > 0 ? undefined : progress.countedFrom;
  const hasRows = kept !== undefined && kept > (first ?? -Infinity);
  const to = Math.max(...lack.seams, hasRows ? kept : -Infinity);
  return to > -Infinity ? { ...lack, ...(hasRows && { kept }), to } : undefined;
}

/** `seen` is the column's edition at the last look. */
function lackOf(context: JobContext, look: Look, read: ReadColumn, seen: number): Lack | undefined {
  const { tables, progress } = context;
  const { name: column, cutoff = -Infinity, isSetApart, uses } = read;
  const old = lacksIn(progress).find((lack) => isOf(lack, look) && lack.column === column);
  const isEdited = read.edition > seen;
  if (!old && !isEdited && cutoff === -Infinity) return undefined;
  const edition = old?.edition ?? Math.min(seen, read.edition - 1);
  // Where the upstream has new values now, or has removed the old ones, this job's protected buckets cannot follow.
  const formerCutoff = old?.seams.at(-1) ?? -Infinity;
  const stale = isEdited ? Infinity : formerCutoff > cutoff ? formerCutoff : -Infinity;
  const protectedTo = coverageOf(context).protected(tables.levels[0]).at(-1)?.to ?? -Infinity;
  const kept = Math.max(old?.kept ?? -Infinity, Math.min(stale, protectedTo));
  return settled(context, {
    ...{ job: look.link.job, level: look.link.level, column, edition, ...uses },
    seams: cutoff > -Infinity ? [...(old?.seams ?? []).filter((seam) => seam < cutoff), cutoff] : [],
    ...(read.edition > edition && !progress.following?.isFirstFill && { kept }),
    ...(isSetApart && { isSetApart }),
  });
}

export interface FollowedColumns {
  readonly lacks: Lack[];
  readonly columns: FollowedLink["columns"];
  /** How the editions of the job's own columns move, for the jobs that follow it in turn. */
  readonly moves: { readonly names: readonly string[]; readonly by: number }[];
}

export function followColumns(context: JobContext, look: Look, last: FollowedLink | undefined): FollowedColumns {
  const { job, levels } = context.tables;
  // The marks of a rebuild are those of tables that the job does not read yet.
  if (look.upstream.rebuilding)
    return { lacks: lacksIn(context.progress).filter((lack) => isOf(lack, look)), columns: last?.columns, moves: [] };
  const read = readColumns(job, look, columnsOf(look, levels[0].signature.parts));
  const editions = new Map(Object.entries(last?.columns ?? {}));
  const seen = ({ name, edition }: ReadColumn): number => editions.get(name) ?? edition;
  return {
    lacks: read.flatMap((column) => lackOf(context, look, column, seen(column)) ?? []),
    columns: Object.fromEntries(read.map(({ name, edition }) => [name, edition])),
    moves: read.map((column) => ({ names: namesOf(column.uses), by: column.edition - seen(column) })),
  };
}

function isOf({ job, level }: Lack, { link }: Look): boolean {
  return job === link.job && level === link.level;
}

/** A table has the same rows after its job has gone. Those lacks stand until the source changes, or `--force` ends them. */
export function abandonedLacks(context: JobContext, looks: readonly Look[]): Lack[] {
  const { progress } = context;
  if (progress.following?.source !== progress.source) return [];
  return lacksIn(progress)
    .filter((lack) => !looks.some((look) => isOf(lack, look)))
    .flatMap((lack) => settled(context, lack) ?? []);
}

/** Owes the buckets that were written as NULL for a lack that has ended there. */
function oweRefill(context: JobContext, { measures, to }: Lack): void {
  const { tables, progress } = context;
  const [base] = tables.levels;
  for (const measure of measures) {
    const standing = lacksIn(progress).filter((lack) => lack.measures.includes(measure));
    const lasting = intersect(blankOf(levelProgress(progress, base), measure), coverageOf(context).protected(base));
    const from = Math.max(...standing.map((lack) => lack.to));
    if (from >= to) continue;
    const holes = tables.levels.flatMap((level) =>
      clip(blankOf(levelProgress(progress, level), measure), {
        from: Math.max(from, (level.input && lasting.at(-1)?.to) ?? -Infinity),
      }),
    );
    // All levels go together, since each gets NULL while the one below has a hole.
    for (const level of tables.levels) owe(progress, level, "backfill", bucketsOf(tables, level, holes, context.now));
  }
}

/** After progress has got its new lacks. `inHistory` cuts spans to the time that has rows. */
export async function oweLacks(
  context: JobContext,
  former: readonly Lack[],
  inHistory: (spans: readonly Span[]) => Promise<Span[]>,
): Promise<void> {
  const { tables, progress, now } = context;
  if (tables.job.shape.type !== "measures") return;
  for (const lack of former) oweRefill(context, lack);
  for (const lack of lacksIn(progress)) {
    if (lack.measures.length === 0 || former.some((old) => isDeepStrictEqual(old, lack))) continue;
    for (const level of tables.levels) {
      const mixed = await inHistory(straddling(level, level.input ? [lack.to] : lack.seams));
      const buckets = coverageOf(context).writable(level, bucketsOf(tables, level, mixed, now));
      owe(progress, level, "backfill", buckets);
      // The guard must not take a count that becomes NULL for lost rows.
      for (const measure of lack.measures) addBlank(levelProgress(progress, level), measure, buckets);
    }
  }
}
