import { builtInsOf } from "../measures/traits.js";
import { formatTableName, type Job, type TableName } from "./job.js";
import { leavesOf, type Sql } from "./sql.js";

const PART = String.raw`"(?:[^"]|"")+"|\x60[^\x60]+\x60|[\p{L}_][\p{L}\p{N}_$]*`;
const PATH = String.raw`(?:${PART})(?:\s*\.\s*(?:${PART}))*`;
const ALIAS = String.raw`(?:\s+(?:as\s+)?(?!join\b)(?:${PART}))?`;
const FROM_LIST = new RegExp(
  String.raw`(?:\b(?:from|join)\b|^\s*,)[\s(]*(?:only\s+)?(?=(${PATH}${ALIAS}(?:\s*,\s*${PATH}${ALIAS})*))`,
  "giu",
);
const LIST_ITEM = new RegExp(String.raw`(?:^|,)\s*(${PATH})`, "giu");

function codeOf(text: string): string {
  return text.replace(/'(?:[^']|'')*'|--[^\n]*|\/\*[^]*?\*\//g, " ");
}

function unquoted(part: string): string {
  return /^["`]/.test(part) ? part.slice(1, -1).replaceAll('""', '"') : part;
}

/** Every word that may be a column's name, in lower case. A function's is not. */
export function namesIn(text: string): string[] {
  const words = codeOf(text).matchAll(new RegExp(String.raw`(${PART})(\()?`, "gu"));
  return [...words].flatMap(([, word = "", call]) => (call ? [] : [unquoted(word).toLowerCase()]));
}

/** The names after FROM and JOIN. Some may not be tables, such as a CTE, so look each one up in the catalog. */
export function tablesNamedIn(text: string): TableName[] {
  return [...codeOf(text).matchAll(FROM_LIST)]
    .flatMap(([, list = ""]) => [...list.matchAll(LIST_ITEM)])
    .map(([, path = ""]) => {
      const parts = (path.match(new RegExp(PART, "gu")) ?? []).map(unquoted);
      const catalog = parts.at(-3);
      return {
        ...(catalog !== undefined && catalog !== "internal" && { catalog }),
        schema: parts.at(-2),
        name: parts.at(-1) ?? "",
      };
    });
}

export function textOf(piece: Sql): string {
  return leavesOf(piece)
    .map((part) => {
      if (part.type === "name") return part.path.map((name) => `"${name.replaceAll('"', '""')}"`).join(".");
      return part.type === "text" ? part.text : " 0 ";
    })
    .join("");
}

export function tablesNamedBy(piece: Sql): TableName[] {
  return tablesNamedIn(textOf(piece));
}

/** All that the user wrote of a job's SQL. */
export function sqlOf({ source, shape }: Job): string[] {
  const pieces =
    shape.type === "query"
      ? [shape.query, ...shape.stages.map(({ query }) => query)]
      : (shape.type === "sync" ? (shape.columns ?? []) : [...shape.dimensions, ...shape.measures]).map(
          ({ column }) => column,
        );
  const builtIns = shape.type === "measures" ? shape.measures.flatMap(builtInsOf) : [];
  const inputs = builtIns.flatMap(({ column, where, by }) => [column, where, by]);
  return [...new Set([source.join, source.where, ...(source.dedupe?.key ?? []), ...pieces, ...inputs])].flatMap(
    (piece) => (typeof piece === "object" ? [textOf(piece)] : []),
  );
}

/** The tables that a job's own SQL names, beside its source. */
export function lookupsOf(job: Job): TableName[] {
  const tables = sqlOf(job).flatMap(tablesNamedIn);
  return [...new Map(tables.map((table) => [formatTableName(table), table])).values()];
}
