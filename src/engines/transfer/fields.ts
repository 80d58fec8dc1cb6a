import type { NamedMeasure } from "../../define/job.js";
import { badJob } from "../../errors.js";
import { stateHas, traitsOf } from "../../measures/traits.js";
import type { Portable } from "../portable.js";
import type { ImportFields, Transfer } from "../sql/bind.js";
import { type Aggregate, type ColumnType, type MeasureInput, verbatim } from "../sql/dialect.js";
import type { Field } from "../sql/fields.js";

/** How a target's engine takes another's types. */
export interface Importer {
  /** Unset when no type of this engine holds it whole. `isGuess` says that only some of its values fit. */
  typeFor(type: Portable): (ColumnType & { readonly isGuess?: boolean }) | undefined;
  /** It takes values as the source writes them, and so the state of sketches too. */
  readonly isNative: boolean;
}

type BuiltIn = NamedMeasure & Pick<MeasureInput, "type">;

interface ImportContext extends Transfer {
  readonly importer: Importer;
}

/** Gives fields the target's types and its way of merging buckets. They are still computed at the source. */
export function fieldImporter(importer: Importer): ImportFields {
  return (transfer, { keys, values }) => {
    const context = { ...transfer, importer };
    return {
      keys: keys.map((key) => importKey(context, key)),
      values: [...new Set(values.map(({ measure }) => measure))].flatMap((measure) => {
        const own = values.filter((field) => field.measure === measure);
        if (!measure || measure.type === "sql") return own.map((field) => importField(context, field));
        return importMeasure(context, { ...measure, type: measure.type }, own);
      }),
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
  const { measure, isState } = field;
  const final = measure && traitsOf(measure).final;
  const input = measure?.column ? source.resolve(measure.column).sql : field.fromRows;
  const column = source.table.columns.find(({ name }) => source.resolve(name).sql === input);
  const declared = column && remote.portable(column);
  if (declared && !isState && (!final || final === "input")) return declared;
  if (described.kind !== "decimal") return described;
  if (final === "fraction" && !isState) return { kind: "float", bits: 64 };
  const summed = declared?.kind === "integer" ? 0 : declared?.kind === "decimal" ? declared.scale : undefined;
  return { kind: "decimal", scale: described.scale ?? (field.merge === "sum" ? summed : undefined) };
}

function importMeasure(context: ImportContext, measure: BuiltIn, fields: readonly Field[]): Field[] {
  const { job, dialect, importer } = context;
  const suffixOf = ({ name }: Field): string => name.slice(measure.name.length);
  const typeOf = (suffix: string): ColumnType | undefined => {
    const field = fields.find((each) => suffixOf(each) === suffix);
    return field && importField(context, field);
  };
  const time = typeOf("__at");
  const aggregates: Aggregate[] =
    stateHas(measure, "isPortable") || importer.isNative
      ? dialect.aggregates({
          ...measure,
          ...{ value: "NULL", where: undefined, mustMerge: job.rollingViews.length > 0 },
          valueType: typeOf("__sum") ?? typeOf(""),
          time: time && { ...time, sql: "NULL" },
        })
      : [];
  // An enum's order, or a collation's, stays at the source, so the target would pick another text.
  const isOrdered = fields.some(
    (field) => (field.merge === "min" || field.merge === "max") && portableOf(context, field).kind === "text",
  );
  const merges = !isOrdered && aggregates.map(({ suffix }) => suffix).join() === fields.map(suffixOf).join();
  return fields.flatMap((given, index) => {
    const field = { ...given, fromBuckets: undefined, fromPair: undefined };
    const aggregate = merges ? aggregates[index] : undefined;
    if (!aggregate?.fromBuckets) return field.isState ? [] : [importField(context, field)];
    // A sketch's type may not exist at the target until its extension is created there.
    const imported = importer.isNative && aggregate.stored ? field : importField(context, field);
    return [{ ...imported, fromBuckets: aggregate.fromBuckets }];
  });
}
