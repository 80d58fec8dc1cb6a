import { fault, ok, type Verdict, warning } from "../../findings.js";
import type { BoundTables } from "../../sql/layout.js";
import type { DorisTable } from "../catalog.js";
import type { Client } from "../session/client.js";
import { dorisDialect, quote } from "../dialect.js";
import { DENIED, says } from "../errors.js";
import { isFenced } from "../write/replace.js";

export const JOBS_UNSEEN = "this user may not see whether a CREATE JOB still writes to";

const LIST = 'SELECT Name, Status, ExecuteSql FROM jobs("type" = "insert") ORDER BY Name';
const PART = String.raw`\x60[^\x60]+\x60|[\p{L}\p{N}_$]+`;
const INSERT = new RegExp(
  String.raw`\binsert\s+(?:into|overwrite\s+table)\b\s*((?:${PART})(?:\s*\.\s*(?:${PART}))*)`,
  "iu",
);

/** The parts of the name of the table that a statement writes. */
function writtenBy(statement: string): string[] {
  const opaque = new RegExp(dorisDialect.opaque.source, "g");
  const code = statement.replace(opaque, (text) => (text.startsWith("`") ? text : " "));
  const parts = INSERT.exec(code)?.[1]?.match(new RegExp(PART, "gu")) ?? [];
  return parts.map((part) => part.replaceAll("`", "").toLowerCase());
}

export async function checkOldJobs(client: Client, { levels, job }: BoundTables<DorisTable>): Promise<Verdict[]> {
  const adopted = levels.filter((level) => !isFenced(level)).map(({ name }) => name);
  const rows = await client.rows(LIST).catch((error: unknown) => {
    if (says(error, DENIED) || says(error, /admin.priv/i)) return undefined;
    throw error;
  });
  if (!rows) {
    // Doris itself refuses an old job's writes to a table with a sequence column.
    if (adopted.length === 0) return [];
    const message = `${JOBS_UNSEEN} ${adopted.join(", ")}`;
    return [warning(message, `As an administrator, run: ${LIST};`)];
  }
  const verdicts = rows.flatMap(({ Name: name, Status: status, ExecuteSql: statement }): Verdict[] => {
    const [table, database, catalog = "internal"] = writtenBy(statement ?? "").reverse();
    const level = levels.find(
      ({ target }) =>
        target.name.toLowerCase() === table && [undefined, target.schema?.toLowerCase()].includes(database),
    );
    if (!level || catalog !== "internal" || ["STOPPED", "FINISHED"].includes(status ?? "")) return [];
    const where = `WHERE jobname = ${quote(name ?? "")};`;
    // The list does not tell which database a job was created in.
    const target = database ? level.name : `${level.name} (if it was created in ${level.target.schema})`;
    return [
      status === "PAUSED"
        ? warning(`the paused job ${name} would write to ${target} if resumed`, `Run: DROP JOB ${where}`)
        : fault(
            `the job ${name} still writes to ${target}, and can overwrite right counts`,
            `Run: PAUSE JOB ${where} Then run "tidemark verify ${job.name} --repair".`,
          ),
    ];
  });
  return verdicts.length > 0 ? verdicts : [ok("no CREATE JOB writes to its targets")];
}
