// Follows the bucket of a SELECT down through its subqueries, to a column of a table.
import { LIMITS } from "../../define/limits.js";
import { BY_HAND, type Diagnostics, Untranslatable } from "../diagnostics.js";
import { quoteName } from "../sql/dialect.js";
import { type Expression, isCall, isColumn, isOperator, isStar, sameName } from "../sql/expression.js";
import { splitStatements } from "../sql/lexer.js";
import { parseExpression } from "../sql/parse-expression.js";
import { type Item, type NamedQuery, parseSelect, type Select, type TableUse } from "../sql/parse-select.js";
import { type Token, TokenReader } from "../sql/tokens.js";
import type { DeclaredTables } from "../statements/declared-tables.js";
import { type Bucket, readBucket } from "./bucket.js";
import { namesTable, Scope } from "./scope.js";

/** One SELECT on the way from the target's time column to the source's. */
export interface Layer {
  readonly scope: Scope;
  /** What it selects as the time, and the column of `scope.source` that this is made from. */
  readonly item: Item;
  readonly column: Expression;
  /** Set in the layer that rounds the time down. */
  readonly bucket: Bucket | undefined;
  /** The query of WITH that `scope.source` names. */
  readonly named: NamedQuery | undefined;
}

interface Subselect {
  readonly select: Select;
  readonly visible: readonly NamedQuery[];
  readonly named: NamedQuery | undefined;
}

/** The name that the database gives an item. */
export function nameOf({ alias, expression }: Pick<Item, "alias" | "expression">): string | undefined {
  if (alias !== undefined || isColumn(expression)) return alias ?? expression.name;
  if (expression.tokens()[0]?.dialect !== "postgres") return undefined;
  const inner =
    isCall(expression, "cast") || isOperator(expression, "filter", "within") ? expression.args[0] : undefined;
  if (inner) return nameOf({ alias, expression: inner });
  return expression.kind === "call" ? expression.name : undefined;
}

/** An item that the file does not have, as if it stood at `near`. */
export function itemOf(sql: string, near: Expression): Item {
  const { dialect, line } = near.tokens()[0] as Token;
  const tokens = splitStatements(sql, dialect, line)[0]?.tokens ?? [];
  return { expression: parseExpression(new TokenReader(tokens)), alias: undefined, tokens };
}

function columnItem(name: string, near: Expression): Item {
  return itemOf(quoteName(name, (near.tokens()[0] as Token).dialect), near);
}

export class LayerFinder {
  private readonly tables: DeclaredTables;
  private readonly diagnostics: Diagnostics;
  private readonly parsed = new Map<readonly Token[], Select>();

  constructor(tables: DeclaredTables, diagnostics: Diagnostics) {
    this.tables = tables;
    this.diagnostics = diagnostics;
  }

  /** Parses a SELECT. A `*` over one subquery becomes that subquery's columns. */
  parse(tokens: readonly Token[], outer: readonly NamedQuery[] = []): Select {
    const known = this.parsed.get(tokens);
    if (known) return known;
    const select = parseSelect(tokens, this.diagnostics);
    this.parsed.set(tokens, select);
    if (this.parsed.size > LIMITS.importDepth) {
      throw new Untranslatable(select.from.line, `more than ${LIMITS.importDepth} subqueries`, BY_HAND);
    }
    const hasStar = select.joins.length === 0 && select.items.some(({ expression }) => isStar(expression));
    const names = hasStar && this.subselect(select.from, [...outer, ...select.named])?.select.items.map(nameOf);
    if (!names || !names.every((name) => name !== undefined)) return select;
    const items = select.items.flatMap((item) =>
      isStar(item.expression) ? names.map((name) => columnItem(name, item.expression)) : [item],
    );
    this.parsed.set(tokens, { ...select, items });
    return this.parse(tokens);
  }

  /** The layers from `item` down, if it is a table's column, rounded down once at most. */
  trace(select: Select, item: Item, outer: readonly NamedQuery[] = [], isRounded = false): Layer[] | undefined {
    const bucket = isRounded ? undefined : readBucket(item.expression);
    const column = bucket?.column ?? item.expression;
    const visible = [...outer, ...select.named];
    const use = isColumn(column) ? this.ownerOf(column, select, visible) : undefined;
    if (use === undefined) return undefined;
    const below = this.subselect(use, visible);
    const layer = { scope: new Scope(select, use), item, column, bucket, named: below?.named };
    if (below === undefined) return use.table && [layer];
    const { items } = below.select;
    const next =
      items.find((each) => sameName(nameOf(each), column.name)) ??
      (items.some(({ expression }) => isStar(expression)) ? columnItem(column.name, column) : undefined);
    const rest = next && this.trace(below.select, next, below.visible, isRounded || bucket !== undefined);
    return rest && [layer, ...rest];
  }

  /** Where the file does not tell, a bare name is taken for the first table's. If it is not, `plan` says so. */
  private ownerOf(
    { qualifier = [], name }: Expression,
    select: Select,
    visible: readonly NamedQuery[],
  ): TableUse | undefined {
    const uses = [select.from, ...select.joins];
    if (qualifier.length > 0) return uses.find((use) => namesTable(use, qualifier));
    const has = (use: TableUse) =>
      this.subselect(use, visible)?.select.items.some((item) => sameName(nameOf(item), name)) ??
      this.tables.column(use.table, name) !== undefined;
    return uses.find(has) ?? select.from;
  }

  private subselect({ table, body, hasOptions }: TableUse, visible: readonly NamedQuery[]): Subselect | undefined {
    if (body) {
      const isPlain = !hasOptions && /^(?:select|with)$/i.test(body[0]?.text ?? "");
      return isPlain ? { select: this.parse(body, visible), visible, named: undefined } : undefined;
    }
    const at = visible.findLastIndex(({ name }) => table?.database === undefined && sameName(name, table?.name));
    const named = visible[at];
    if (named === undefined) return undefined;
    const earlier = visible.slice(0, at);
    const select = this.parse(named.body, earlier);
    const items = select.items.map((item, index) => ({ ...item, alias: named.columns?.[index] ?? item.alias }));
    return { select: { ...select, items }, visible: earlier, named };
  }
}
