import type { Diagnostics } from "../diagnostics.js";
import type { Shape } from "../rollup.js";
import {
  conditions,
  contains,
  type Expression,
  findAll,
  isAggregate,
  isColumn,
  isWindow,
  sameName,
} from "../sql/expression.js";
import { fullName, mayBeSameTable, type TableName } from "../sql/tables.js";
import type { DeclaredTables } from "../statements/declared-tables.js";
import { expressionsOf, unparsedParts } from "./checks.js";
import { readMeasure } from "./measures.js";
import type { Output } from "./outputs.js";
import { joined, writeQuery } from "./query.js";
import { Scope } from "./scope.js";
import type { Time } from "./time.js";

interface ShapeOptions {
  readonly time: Time;
  readonly outputs: readonly Output[];
  /** The target's key, without its time column. */
  readonly keyColumns: readonly string[];
  readonly window: ReadonlySet<Expression>;
  /** The table that the job reads, which is not `time.table` if that is replaced. */
  readonly source: TableName;
  readonly tables: DeclaredTables;
  readonly diagnostics: Diagnostics;
}

/** Dimensions and measures where they fit, since those merge. Otherwise a `query`. */
export function readShape(options: ShapeOptions): Shape {
  const { time, outputs, keyColumns, window, source, diagnostics } = options;
  const misfit = whyNotMeasures(options);
  if (misfit === undefined) return readMeasures(options);
  diagnostics.note(`The job is a \`query\`, because ${misfit}. Any level that you add to it will read the source.`);
  const path = [source.database, source.name].filter((part) => part !== undefined);
  const names = outputs.map(({ name }) => name);
  return {
    keyColumns,
    query: writeQuery({ time, names, window, newSource: source === time.table ? undefined : path }),
  };
}

function whyNotMeasures({ time, outputs, keyColumns, window }: ShapeOptions): string | undefined {
  const [layer, below] = time.layers;
  const { select, source } = layer.scope;
  const keys = outputs.filter(({ role }) => role === "key");
  const isLookup = ({ table, alias, join, hasOptions, on }: (typeof select.joins)[number]) =>
    table &&
    !mayBeSameTable(table, time.table) &&
    !sameName(alias ?? table.name, time.table.name) &&
    join !== "comma" &&
    !hasOptions &&
    !conditions(on).some((each) => window.has(each));
  const isTime = layer.scope.sameAs(layer.item.expression);
  const usesTime = ({ item, role }: Output) =>
    role === "measure" && findAll(item.expression, (part) => isAggregate(part) || isTime(part)).some(isTime);

  if (time.isUnproven)
    return `the file has no CREATE TABLE to show that ${fullName(time.table)}.${time.column} is a DATE`;
  if (below || select.named.length > 0 || unparsedParts(layer, time, window).length > 0) return "it has a subquery";
  if (select.having) return "it has HAVING";
  if (expressionsOf(layer, window).some(([each]) => contains(each, isWindow))) return "it has a window function";
  if (source !== select.from || source.hasOptions || !select.joins.every(isLookup))
    return "it joins more than lookup tables";
  if (outputs.some((each) => each.role === "derived" || each.role === "constant" || usesTime(each))) {
    return "it selects a value that is neither a key nor a measure";
  }
  return keys.length === keyColumns.length ? undefined : "the target's key is not its GROUP BY";
}

function readMeasures({ time, outputs, window, source, tables, diagnostics }: ShapeOptions): Shape {
  const [{ scope: written, column }] = time.layers;
  const { select } = written;
  // A job knows its source by its bare table name.
  const spelling = select.from.head.at(-1)?.text ?? source.name;
  const prefix =
    source === time.table
      ? spelling
      : spelling.replace(/["`]?$/, (quote) => source.name.slice(time.table.name.length) + quote);
  const scope = new Scope(select, select.from, prefix);
  const declared = (of: Expression) =>
    isColumn(of) && select.joins.length === 0 ? tables.column(time.table, of.name) : undefined;
  const isTime = scope.sameAs(column);
  const context = {
    scope,
    diagnostics,
    isTime,
    isNullable: (of: Expression) => !isTime(of) && declared(of)?.isNullable !== false,
  };
  const filter = conditions(select.where).filter((each) => !window.has(each));
  return {
    dimensions: outputs
      .filter(({ role }) => role === "key")
      .map(({ name, item: { expression } }) => {
        const value = scope.value(expression);
        return [name, typeof value === "string" ? (declared(expression)?.name ?? value) : value];
      }),
    measures: outputs
      .filter(({ role }) => role === "measure")
      .map(({ name, item }) => [name, readMeasure(item.expression, context)]),
    join: select.joins.length === 0 ? undefined : [select.joins.map(({ tokens }) => scope.text(tokens)).join(" ")],
    where:
      filter.length === 0
        ? undefined
        : joined(
            filter.map((each) => scope.sql(each)),
            " AND ",
          ),
  };
}
