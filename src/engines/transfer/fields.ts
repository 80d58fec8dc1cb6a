import type { NamedMeasure } from "../../define/job.js";
import { tablesNamedBy } from "../../define/named-tables.js";
import type { Sql } from "../../define/sql.js";
import { badJob } from "../../errors.js";
import { isBuiltIn, stateHas, traitsOf } from "../../measures/traits.js";
import type { Portable } from "../portable.js";
import type { ImportFields, Transfer } from "../sql/bind.js";
import { type ColumnType, verbatim } from "../sql/dialect.js";
import type { Field, Use } from "../sql/fields.js";
import { compose, composedFromBuckets, hasOwnSql, merging, storedBy, valueOf } from "../sql/measures/composite.js";

/** How a target's engine takes another's types. */
export interface Importer {
  /** Unset when no type of this engine holds it whole. `isGuess` says that only some of its values fit. */
  typeFor(type: Portable): (ColumnType & { readonly isGuess?: boolean }) | undefined;
  /** It takes values as the source writes them, and so the state of sketches too. */
  readonly isNative: boolean;
}

interface ImportContext extends Transfer {
  readonly importer: Importer;
}

/** Gives fields the target's types and its way of merging buckets. They are still computed at the source. */
export function fieldImporter(importer: Importer): ImportFields {
  return (transfer, { keys, values }) => {
    const context = { ...transfer, importer };
    return {
      keys: keys.map((key) => importKey(context, key)),
      values: importValues(context, values),
    };
  };
}

function importKey(context: ImportContext, key: Field): Field {
  const { job, remote } = context;
  if (job.shape.type !== "measures" || key.family !== "text") return importField(context, key);
  // The source's collation may fold case or trailing spaces, and its GROUP BY would then merge keys.
  const portable = portableOf(context, key);
  const exact = importField(context, key, portable.postgres ? { ...portable, postgres: "text" } : portable);
  return { ...exact, fromRows: verbatim(remote.dialect, key.fromRows) };
}

function importField(context: ImportContext, field: Field, portable: Portable = portableOf(context, field)): Field {
  const type = context.importer.typeFor(portable);
  if (type) return { ...field, ...type, collation: undefined, origin: { type: field.type, family: field.family } };
  const where = context.job.shape.type === "sync" ? ' in "columns"' : "";
  throw badJob(
    `the column "${field.name}" is ${field.type}, which no type of the target's database holds without loss`,
    `Cast it to text or to a narrower type${where}, or leave it out.`,
  );
}

/** A database describes a computed column loosely, so a source column's own type is used where it decides the field's. */
function portableOf({ source, remote, importer }: ImportContext, field: Field): Portable {
  const described = remote.portable(field);
  if (importer.isNative) return described;
  const { builtIn, isState, merge } = field;
  const measure = builtIn ?? field.measure;
  const final = measure && traitsOf(measure).final;
  const input = builtIn?.column ? source.resolve(builtIn.column).sql : field.fromRows;
  const column = source.table.columns.find(({ name }) => source.resolve(name).sql === input);
  const declared = column && remote.portable(column);
  const isOrder = builtIn && traitsOf(builtIn).isOrdered && merge !== "pick";
  if (declared && !isOrder && (!final || final === "input")) return declared;
  if (described.kind !== "decimal") return described;
  if (final === "fraction" && !isState) return { kind: "float", bits: 64 };
  const isSquares = field.name.endsWith("__squares");
  const summed = declared?.kind === "integer" ? 0 : declared?.kind === "decimal" ? declared.scale : undefined;
  return { kind: "decimal", scale: described.scale ?? (merge === "sum" && !isSquares ? summed : undefined) };
}

function importValues(context: ImportContext, values: readonly Field[]): Field[] {
  const byName = new Map(values.map((field) => [field.name, field]));
  const merges = new Map(values.flatMap((field) => mergesAtTarget(context, field, byName)));
  return values.flatMap((given) => {
    const { uses = [], builtIn, isState, name } = given;
    const fromBuckets = merges.get(name);
    if (isState && !fromBuckets) return [];
    if (!context.importer.isNative && builtIn && traitsOf(builtIn).final === "sketch") {
      throw badJob(
        `the measure ${given.measure?.name ?? given.sharedBy?.[0]?.name} is ${builtIn.type}(), which can move only from one PostgreSQL to another`,
        "Copy the rows with defineSync, and roll up the copy.",
      );
    }
    const unmerged = (use: Use): string => valueOf(use).withoutState ?? valueOf(use).fromRows;
    const fromRows =
      fromBuckets || !uses[0]
        ? given.fromRows
        : builtIn
          ? unmerged(uses[0])
          : compose(context.source, given.measure as NamedMeasure, uses, unmerged);
    const field = {
      ...given,
      fromRows,
      fromBuckets,
      fromPair: undefined,
      ...(!fromBuckets && { fromState: undefined }),
    };
    // A sketch's type may not exist at the target until its extension is created there.
    const isSketch = context.importer.isNative && (field.merge === "union" || field.merge === "digest");
    return [isSketch ? field : importField(context, field)];
  });
}

/** For a measure's value: how the target merges that column and each column of its state. Empty if it cannot. */
function mergesAtTarget(
  context: ImportContext,
  value: Field,
  fields: ReadonlyMap<string, Field>,
): [string, Field["fromBuckets"]][] {
  const { measure, uses = [] } = value;
  if (
    !measure ||
    uses.length === 0 ||
    !uses.every((use) => storedBy(use).every(({ suffix }) => fields.has(use.nameOf(suffix))))
  )
    return [];
  if (hasOwnSql(measure) && !value.fromBuckets) return [];
  // The same text may mean something else in another kind of database, and the source's tables are not at the target.
  if (hasOwnSql(measure) && (!context.importer.isNative || tablesNamedBy(measure.column as Sql).length > 0)) return [];
  const imported = uses.flatMap((use) => importUse(context, use, fields) ?? []);
  if (imported.length < uses.length) return [];
  const stored = imported.flatMap((use) =>
    storedBy(use).map((aggregate): [string, Field["fromBuckets"]] => [
      use.nameOf(aggregate.suffix),
      merging(use, aggregate).fromBuckets,
    ]),
  );
  const speller = { dialect: context.dialect, zone: context.source.zone };
  return isBuiltIn(measure) ? stored : [[value.name, composedFromBuckets(speller, measure, imported)], ...stored];
}

/** The use in the target's SQL. Unset unless the target can merge the very state that the source computes. */
function importUse(context: ImportContext, use: Use, fields: ReadonlyMap<string, Field>): Use | undefined {
  const { dialect, importer, remote } = context;
  const { builtIn, input } = use;
  if (!stateHas(builtIn, "isPortable") && !importer.isNative) return undefined;
  const stored = storedBy(use).map(({ suffix }) => fields.get(use.nameOf(suffix)) as Field);
  // An enum's order, or a collation's, stays at the source, so the target would pick another text.
  const isOrdered = (field: Field): boolean => field.merge === "min" || field.merge === "max";
  if (stored.some((field) => isOrdered(field) && portableOf(context, field).kind === "text")) return undefined;
  const typeOf = (suffix: string): ColumnType | undefined => {
    const field = fields.get(use.nameOf(suffix));
    return field && importer.typeFor(portableOf(context, field));
  };
  const { final } = traitsOf(builtIn);
  const valueType =
    builtIn.type === "avg"
      ? typeOf("__sum")
      : final === "input" || final === "sum"
        ? typeOf("")
        : input.valueType && importer.typeFor(remote.portable(input.valueType));
  if (!valueType && final !== "count") return undefined;
  const orderType = input.order && typeOf(input.order.suffix);
  if (traitsOf(builtIn).isOrdered && !orderType) return undefined;
  const suffixes = use.aggregates.map(({ suffix }) => suffix);
  const aggregates = dialect.aggregates({
    ...input,
    ...{ value: "NULL", where: undefined, valueType, held: suffixes },
    order: input.order && { ...input.order, ...orderType, sql: "NULL" },
  });
  const isSame = aggregates.map(({ suffix }) => suffix).join() === suffixes.join();
  return isSame && aggregates[0]?.fromBuckets
    ? { ...use, aggregates, type: importer.isNative ? use.type : undefined }
    : undefined;
}
