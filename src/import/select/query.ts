// Writes a `query` around the old SELECT. Each layer keeps the rows of a bucket apart from those of the others, so a
// filter on the source's time leaves exactly the old rows of that span.
import type { Fragment, Piece } from "../rollup.js";
import {
  conditions,
  type Expression,
  findAll,
  isAggregate,
  isOperator,
  isPostgres,
  isStar,
  isWindow,
  sameName,
} from "../sql/expression.js";
import type { Item, TableUse } from "../sql/parse-select.js";
import { joinTokens } from "../sql/tokens.js";
import { type Layer, nameOf } from "./layers.js";
import { pickInSql } from "./measures.js";
import { groupedItem } from "./outputs.js";
import type { Time } from "./time.js";

export interface QueryOptions {
  readonly time: Time;
  /** The target's columns, in the order of the select list. */
  readonly names: readonly string[];
  /** The conditions of the old moving window, which are dropped. */
  readonly window: ReadonlySet<Expression>;
  /** The table to read in place of the source, if that is itself replaced. */
  readonly newSource: readonly string[] | undefined;
}

export function writeQuery(options: QueryOptions): Fragment {
  const { time, names } = options;
  const { select } = time.layers[0].scope;
  const isRenamed = select.items.some((item, index) => !sameName(nameOf(item), names[index]));
  // On Doris, HAVING and QUALIFY may use an item's alias, so the aliases must stay.
  if (!isRenamed || isPostgres(time.written) || !(select.having ?? select.qualify))
    return writeLayer(0, 0, options, names);
  const inner = select.items.map((item, index) => nameOf(item) ?? `column_${index + 1}`);
  const list = inner.map((id, index) => [{ id }, ...as(names[index] as string, time)]);
  return [
    { indent: 0 },
    "SELECT ",
    ...joined(list, ", "),
    { indent: 0 },
    "FROM (",
    ...writeLayer(0, 1, options, inner),
    ") renamed",
  ];
}

function writeLayer(index: number, indent: number, options: QueryOptions, names: readonly string[] = []): Fragment {
  const { time, window, newSource } = options;
  const layer = time.layers[index] as Layer;
  const { scope, column } = layer;
  const { select } = scope;
  const isLast = index === time.layers.length - 1;
  const line = (...pieces: Piece[]): Fragment => [{ indent }, ...pieces];
  const of = column.qualifier?.length || column.name.includes(".") ? scope.sql(column) : column.name;
  const bucket: Fragment | undefined = layer.bucket && [{ tool: "bucket", of }];
  const isBucket = bucket ? scope.sameAs(layer.item.expression) : () => false;
  const partitionsIn = (expression: Expression) =>
    findAll(expression, isWindow).flatMap((each) => each.partition ?? []);
  const sql = (expression: Expression) => {
    const partitions = partitionsIn(expression);
    return scope.sql(expression, (part) =>
      partitions.includes(part) && isBucket(part) ? bucket : pickInSql(part, scope),
    );
  };
  const filter = (clause: Expression | undefined) =>
    conditions(clause)
      .filter((each) => !window.has(each))
      .map((each) => (isOperator(each, "or", "xor") && !isEnclosed(each) ? ["(", ...sql(each), ")"] : sql(each)));

  const item = (each: Item, at: number): Fragment => {
    const value = (each === layer.item && bucket) || sql(each.expression);
    const name = names[at] ?? nameOf(each);
    const isImplied = each.alias === undefined && each.expression.kind === "column" && name === each.expression.name;
    return name === undefined || isImplied ? value : [...value, ...as(name, time)];
  };
  const table = (use: TableUse): Fragment => {
    let head: Fragment = [joinTokens(use.head)];
    if (use === scope.source && use.body) head = ["(", ...writeLayer(index + 1, indent + 1, options), ")"];
    if (use === scope.source && isLast && newSource) {
      head = [
        ...joined(
          newSource.map((id) => [{ id }]),
          ".",
        ),
        use.alias ? "" : ` ${use.head.at(-1)?.text}`,
      ];
    }
    const on = use.on && filter(use.on);
    const tail = use.tail.length > 0 ? ` ${joinTokens(use.tail)}` : "";
    return [...head, tail, ...(on ? [" ON ", ...(on.length > 0 ? joined(on, " AND ") : ["TRUE"])] : [])];
  };
  const named = select.named.map((query) => {
    const reader = time.layers.findIndex((each) => each.named === query);
    const body = reader < 0 ? [joinTokens(query.body)] : writeLayer(reader + 1, indent + 1, options);
    return [`${joinTokens(query.head)} (`, ...body, ")"];
  });

  const where = [...(isLast ? [[{ tool: "inSpan", of } as const]] : []), ...filter(select.where)];
  const groups = groupsOf(layer, isBucket);
  return [
    ...(named.length > 0 ? line("WITH ", ...joined(named, ",", { indent })) : []),
    ...line(
      select.isDistinct ? "SELECT DISTINCT " : "SELECT ",
      ...joined(select.items.map(item), ",", { indent: indent + 1 }),
    ),
    ...line("FROM ", ...table(select.from)),
    ...select.joins.flatMap((use) => line(`${joinTokens(use.joinWords)} `, ...table(use))),
    ...(where.length > 0 ? line("WHERE ", ...joined(where, " AND ")) : []),
    ...(groups.length > 0 ? line(`GROUP BY ${groups.join(", ")}`) : []),
    ...(select.having ? line("HAVING ", ...sql(select.having)) : []),
    ...(select.qualify ? line("QUALIFY ", ...sql(select.qualify)) : []),
  ];
}

/** Ordinals, since an alias may have changed, or may hide a column. */
function groupsOf({ scope, item: time, bucket }: Layer, isBucket: (part: Expression) => boolean): string[] {
  const { items, groupBy, having, qualify } = scope.select;
  const hasStar = items.some(({ expression }) => isStar(expression));
  const groups = groupBy.map((written) => {
    const item = hasStar ? undefined : groupedItem(written, scope);
    return item ? `${items.indexOf(item) + 1}` : joinTokens(written.tokens());
  });
  if (!bucket || !groups.includes(`${items.indexOf(time) + 1}`)) return groups;
  const usesBucket = (expression: Expression): boolean =>
    isBucket(expression) ||
    (!isAggregate(expression) &&
      expression.args.some((arg) => !(expression.partition?.includes(arg) && isBucket(arg)) && usesBucket(arg)));
  const others = [...items.filter((item) => item !== time).map(({ expression }) => expression), having, qualify];
  // In a short span `bucket` is a constant, and Doris would then make a group of no rows.
  const keepsOld = !isPostgres(time.expression) || others.some((each) => each && usesBucket(each));
  return [...new Set(groups), ...(keepsOld ? [joinTokens(time.expression.tokens())] : [])];
}

function isEnclosed(expression: Expression): boolean {
  return expression.tokens()[0] !== expression.args[0]?.tokens()[0];
}

/** Doris reserves many words, even after AS. */
function as(name: string, { written }: Time): Fragment {
  const isPlain = isPostgres(written) ? /^[a-z_][a-z\d_]*$/.test(name) : /^(?!current_)[a-z]+_\w+$/i.test(name);
  return isPlain ? [` AS ${name}`] : [" AS ", { id: name }];
}

export function joined(fragments: readonly Fragment[], ...separator: Piece[]): Fragment {
  return fragments.flatMap((fragment, index) => (index === 0 ? fragment : [...separator, ...fragment]));
}
