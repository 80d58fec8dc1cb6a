import { z } from "zod";
import type { BuiltIn } from "../measures/measure.js";
import { MEASURE_TYPES, traitsOf } from "../measures/traits.js";
import { byForm, column, fields, sqlField } from "./fields.js";
import type { NamedMeasure } from "./job.js";
import { isMeasure, isSql, leavesOf, mapMeasures, type Sql, sqlFault } from "./sql.js";

function schemaOf(type: BuiltIn["type"]): z.ZodType<BuiltIn> {
  const { columnIsOptional, isOrdered, fault } = traitsOf({ type });
  const options = fields({
    where: sqlField.optional(),
    ...(isOrdered && { by: column.optional() }),
    ...(type === "bloom" && { capacity: z.number() }),
  }) as z.ZodType<Pick<BuiltIn, "where" | "by" | "capacity">>;
  return fields({
    type: z.literal(type),
    column: column.optional(),
    parameter: z.number().optional(),
    bounds: z.array(z.number()).optional(),
    options: options.optional(),
  })
    .transform(({ options: given, ...measure }): BuiltIn => ({ ...measure, ...given }))
    .superRefine((measure, context) => {
      if (!columnIsOptional && measure.column === undefined) context.addIssue("needs a column. Pass its name.");
      const message = fault?.(measure);
      if (message) context.addIssue(message);
    });
}

/** A schema costs far more to build than to use, and a job may have thousands of measures. */
const schemas = new Map<BuiltIn["type"], z.ZodType<BuiltIn>>();

const builtIn = byForm<BuiltIn>((value) => {
  const type = MEASURE_TYPES.find((known) => isMeasure(value) && value.type === known);
  if (!type) return z.never('is not a measure. Write count(), sum("column") or sql`…`.');
  const schema = schemas.get(type) ?? schemaOf(type);
  schemas.set(type, schema);
  return schema;
});

/** Checks a `sql` measure or a `ratio`, and each measure that is nested in it. */
function composite(type: "sql" | "ratio", aggregate: Sql): z.ZodType<Omit<NamedMeasure, "name">> {
  return z.unknown().transform((_, context) => {
    const isBare = leavesOf(aggregate).some((part) => part.type === "value" && typeof part.value === "string");
    const hasSql = leavesOf(aggregate).some((part) => part.type === "text" && part.text !== "");
    const fault =
      type === "ratio" && isBare && !hasSql
        ? 'divides measures, and not columns. Write ratio(sum("a"), sum("b")).'
        : sqlFault(aggregate, true);
    if (fault) context.addIssue(fault);
    const checked = mapMeasures(aggregate, (nested) => {
      const { data, error } = builtIn.safeParse(nested);
      for (const { message, path } of error?.issues ?? []) {
        context.addIssue({ code: "custom", message, path: [nested.type, ...path] });
      }
      return data ?? nested;
    });
    return { type, column: checked };
  });
}

export const measureSchema: z.ZodType<Omit<NamedMeasure, "name">> = byForm<Omit<NamedMeasure, "name">>((value) => {
  if (isSql(value)) return composite("sql", value);
  return isMeasure(value) && value.type === "ratio" && isSql(value.column) ? composite("ratio", value.column) : builtIn;
});
