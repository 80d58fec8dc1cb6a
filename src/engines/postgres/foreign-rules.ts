// A wrapper sends its server whatever it can spell, and that server answers by its own rules: MySQL takes `k` for `K`,
// rounds a mean, and gives 0.5 for 1 / 2. No setting turns that off, so a job's plans are searched for it.
import { formatTableName } from "../../define/job.js";
import { badJob } from "../../errors.js";
import type { Catalog, ColumnInfo, ForeignReads, TableInfo } from "../sql/dialect.js";
import type { Query } from "../sql/reader.js";
import { id, tableId } from "./dialect.js";
import { type PlanNode, planNodes, remoteStatement } from "./explain.js";
import { QUICK_MS, settings } from "./session/driver.js";

const MYSQL = "mysql_fdw_handler";

/** Local work is made dear, so that a plan pushes down all that any plan could, whatever the statistics come to say. */
const PUSH_ALL = ["enable_hashagg = off", "enable_hashjoin = off", "enable_nestloop = off", "cpu_operator_cost = 100"]
  .map((setting) => `SET LOCAL ${setting};`)
  .join(" ");

const QUOTED_NAME = /`([^`]+)`|"([^"]+)"|\[([^\]]+)\]/g;

type Table = TableInfo & { readonly wrappers: readonly string[] };

export async function checkForeignReads(catalog: Catalog<Table>, query: Query, reads: ForeignReads): Promise<void> {
  const wrappers: string[] = [];
  for (const name of reads.tables) {
    const table = await catalog.table(name);
    if (table?.hasOwnRules) wrappers.push(...table.wrappers);
  }
  if (wrappers.length === 0) return;
  const explain = `${settings(reads.zone, QUICK_MS)} ${PUSH_ALL} ${explainForeign(wrappers)}`;
  for (const select of new Set(reads.selects())) {
    const nodes = planNodes(await query(`${explain} ${select}`));
    for (const scan of nodes.filter((node) => node["Node Type"] === "Foreign Scan" && !node["Remote SQL"])) {
      const name = scan["Relation Name"];
      if (name === undefined) {
        const work = scan.Relations?.startsWith("Aggregate") ? "group" : "join";
        throw pushedDown(scan.Relations?.replace(/^Aggregate on \((.*)\)$/, "$1") ?? "a foreign table", `${work} rows`);
      }
      const table = await catalog.table({ schema: scan.Schema, name });
      if (!table?.hasOwnRules) continue;
      if (table.wrappers.includes(MYSQL) || !reads.isInSourceZone) refuseInstants(table, scan);
      const work = inexactWork(table, remoteStatement(scan) ?? "");
      if (work) throw pushedDown(`"${formatTableName(table.name)}"`, work);
    }
  }
}

/** The start of a statement that shows what these wrappers would send. */
export function explainForeign(wrappers: readonly string[]): string {
  // oracle_fdw shows its statement anyway, and a verbose plan would take grants on Oracle's own views.
  return `EXPLAIN (VERBOSE ${!wrappers.includes("oracle_fdw_handler")}, COSTS OFF, FORMAT JSON)`;
}

function pushedDown(tables: string, work: string): Error {
  return badJob(
    `the server of ${tables} would ${work} by its own rules, which can give other results than PostgreSQL's`,
    "Read the foreign table as (SELECT * FROM … OFFSET 0), with no condition in there but the bounds on time, and do " +
      "the rest outside it. From a view, move the work into the job, or into a view on that server.",
  );
}

function columnsIn({ columns }: Table, sql: string): ColumnInfo[] {
  const names = [...sql.matchAll(QUOTED_NAME)].map(([, ...forms]) => forms.find(Boolean)?.toLowerCase());
  return columns.filter(({ name }) => names.includes(name.toLowerCase()));
}

/** A value that comes with no offset is read in the session's zone, which is the job's. MySQL never sends an offset. */
function refuseInstants(table: Table, scan: PlanNode): void {
  const remote = remoteStatement(scan);
  const read = remote === undefined ? table.columns : columnsIn(table, remote);
  const column = read.find(({ family }) => family === "instant");
  if (!column) return;
  const retype = `ALTER FOREIGN TABLE ${tableId(table.name)} ALTER ${id(column.name)} TYPE timestamp;`;
  const remedy = `set source.timeZone to the zone that its values are in, and run: ${retype}`;
  throw badJob(
    `the column "${column.name}" of "${formatTableName(table.name)}" is a timestamptz, ` +
      "but a value that comes with no offset would be read in the job's zone",
    table.wrappers.includes(MYSQL)
      ? `MySQL sends no offsets. So ${remedy}`
      : `If its values have offsets, set source.timeZone to the job's timeZone. If not, ${remedy}`,
  );
}

/** The first thing in a remote statement's conditions or order that two servers may not agree on. */
function inexactWork(table: Table, remote: string): string | undefined {
  // Of each string, all that matters is whether it is a date with no time.
  const code = remote.replace(/'(?:[^'\\]|''|\\.)*'/g, (text) => (/^'\d{4}-\d\d-\d\d'$/.test(text) ? "'date'" : "''"));
  const [, conditions = "", order = ""] = /^.*? FROM .*?(?: WHERE (.*?))?(?: ORDER BY (.*))?$/s.exec(code) ?? [];
  // mysql_fdw leaves casts out, so a condition on a decimal may be one on its rounded value.
  const isExact = ({ family, type }: ColumnInfo): boolean =>
    ["integer", "instant", "wall", "date"].includes(family) || type === "boolean";
  const inexactIn = (sql: string): string | undefined =>
    columnsIn(table, sql.replace(/\S+ IS (NOT )?NULL/g, "")).find((column) => !isExact(column))?.name;
  // For the same reason `ts::date = …` arrives as `ts = …`. Only >= and < mean the same either way.
  const withDates = conditions.match(
    /\S+ (?:=|<>|!=|>|<=) 'date'|'date' (?:=|<>|!=|<|>=) \S+|\S+ +(?:NOT )?IN \('date'/g,
  );
  const compared =
    inexactIn(conditions) ?? columnsIn(table, withDates?.join(" ") ?? "").find(({ family }) => family !== "date")?.name;
  if (compared) return `compare "${compared}"`;
  const sorted = inexactIn(order);
  if (sorted) return `sort by "${sorted}"`;
  if (!table.wrappers.includes(MYSQL)) return undefined;
  const [operation] = /[/^]|\w+(?=\()/.exec(`${conditions} ${order}`.replace(QUOTED_NAME, " ")) ?? [];
  return operation && `compute "${operation}"`;
}
