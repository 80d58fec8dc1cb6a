import type { NamedMeasure } from "../../../define/job.js";
import { leavesOf, type Sql } from "../../../define/sql.js";
import { hasCode } from "../../../errors.js";
import { isBuiltIn, traitsOf } from "../../../measures/traits.js";
import type { Zone } from "../../../time/zone.js";
import type { Aggregate, SourceDialect } from "../dialect.js";
import type { Columns, Field, Use } from "../fields.js";
import { render } from "../render.js";
import type { BoundSource } from "../source.js";

interface Speller {
  readonly dialect: SourceDialect;
  readonly zone: Zone;
}

export function valueOf({ aggregates }: Use): Aggregate {
  return aggregates[0] as Aggregate;
}

/** A `sql` measure or a `ratio` as SQL, with `value` giving each measure that is nested in it. */
export function compose(
  { dialect, zone }: Speller,
  measure: NamedMeasure,
  uses: readonly Use[],
  value: (use: Use) => string,
): string {
  const nested = (builtIn: object): string => value(uses.find((use) => use.builtIn === builtIn) as Use);
  return `(${render(dialect, zone, measure.column as Sql, { measure: nested })})`;
}

/** Whether the user wrote some of its SQL, which is then in the source's dialect. */
export function hasOwnSql(measure: NamedMeasure): boolean {
  return (
    !isBuiltIn(measure) && leavesOf(measure.column as Sql).some((part) => part.type === "text" && part.text.trim())
  );
}

/**
 * Whether a measure is computed from its nested measures and nothing else. In a level that reads a finer one, a plain
 * `count(*)` beside them would count buckets. The database refuses that in a WHERE, as it does a column of the source.
 */
export async function readsOnlyNested(
  source: BoundSource,
  measure: NamedMeasure,
  uses: readonly Use[],
): Promise<boolean> {
  if (!hasOwnSql(measure)) return true;
  const alias = (use: Use): string => `tidemark_${uses.indexOf(use)}`;
  const values = uses.map((use) => `${valueOf(use).fromRows} AS ${alias(use)}`).join(", ");
  const nested = `SELECT ${values} FROM ${source.from}${source.where ? ` WHERE ${source.where}` : ""}`;
  const trial = `SELECT 1 AS c0 FROM (${nested}) tidemark_nested WHERE ${compose(source, measure, uses, alias)} IS NULL`;
  try {
    await source.catalog.describe(trial, source.zone);
    return true;
  } catch (error) {
    if (hasCode(error, "BAD_JOB")) return false;
    throw error;
  }
}

/** The columns that a use stores. A nested measure stores its value only if that is its state. */
export function storedBy(use: Use): Aggregate[] {
  const storesValue = !use.input.isNested || "" in traitsOf(use.builtIn).state;
  return use.aggregates.filter(({ suffix }) => suffix !== "" || storesValue);
}

/** How one of a use's columns is merged, with columns named in full. */
export function merging(use: Use, aggregate: Aggregate): Pick<Field, "fromBuckets" | "fromPair" | "fromState"> {
  const { fromBuckets, fromState, fromPair, suffix } = aggregate;
  const named = (formula: typeof fromBuckets): Field["fromBuckets"] =>
    formula && ((column) => formula((each) => column(use.nameOf(each))));
  const merged = named(fromBuckets);
  if (!merged || !use.input.isNested || suffix !== "" || use.builtIn.type !== "count")
    return { fromBuckets: merged, fromState: named(fromState), fromPair };
  // A count over buckets from before the measure was added is unknown. As 0, it could fail the user's division.
  const isKnown = (column: Columns): string => `count(${column(use.nameOf(""))}) > 0`;
  return { fromBuckets: (column) => `CASE WHEN ${isKnown(column)} THEN ${merged(column)} END`, fromPair };
}

/** How a `sql` measure or a `ratio` is merged. Each of `uses` must merge. */
export function composedFromBuckets(
  speller: Speller,
  measure: NamedMeasure,
  uses: readonly Use[],
): Field["fromBuckets"] {
  return (column) =>
    compose(speller, measure, uses, (use) => {
      const value = merging(use, valueOf(use)).fromBuckets?.(column) as string;
      // A sum of integers would come back as a decimal, and so divide differently from one level to the next.
      return (use.type && speller.dialect.narrowed?.(value, use.type)) ?? value;
    });
}
