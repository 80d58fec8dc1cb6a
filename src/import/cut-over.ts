import { printable } from "../observe/text.js";
import { quoteName } from "./sql/dialect.js";
import { fullName, mayBeSameTable } from "./sql/tables.js";
import { isView } from "./statements/origin.js";
import type { Translation } from "./translate.js";

/** What the job was, in words. */
export function describeOrigin({ origin: { kind, name, cron, routine }, definition }: Translation): string {
  if (kind === "job") return `the Doris job ${name}`;
  if (kind !== "insert")
    return `the ${kind === "view" ? "materialized view" : "continuous aggregate"} ${fullName(definition.target)}`;
  if (routine) return `the INSERT in ${fullName(routine)}()`;
  return cron?.name === undefined ? `an INSERT into ${fullName(definition.target)}` : `the pg_cron job ${cron.name}`;
}

/** The steps from the old job to the new one. Nothing is dropped before the last, so there is a way back. */
export function cutOverSteps(translation: Translation, file: string): string[] {
  const { origin, definition, rollup, isAdopted } = translation;
  const { name, source, target } = rollup;
  const [old, table] = [fullName(definition.target), target.table];
  const { pause, drop } = stopSteps(translation);
  const isDoris = definition.select[0]?.dialect === "doris";
  const checkZone = isAdopted
    ? `Check that the old job ran in UTC, with SELECT @@time_zone; in Doris. It wrote local times, and Tidemark ` +
      `stores the buckets of an epoch column in UTC. In any other zone, set \`target\` to a new table in ${file}.`
    : `Note that ${table} has the buckets of an epoch column in UTC, where ${old} has local times.`;
  const asAdmin = isDoris ? " (if there are any, this needs ADMIN_PRIV)" : "";
  const takeOver = [
    `See what will run, and how many rows of ${table} would change${asAdmin}, without writing anything: tidemark plan ${name}`,
    pause,
    `Adopt ${table} without altering it, and save the rows that will change${asAdmin}: tidemark apply ${name} --adopt`,
    `Catch up, and repair its history: tidemark run ${name}`,
    `Keep ${table} up to date: tidemark start`,
  ];
  const buildBeside = [
    `See what will run, without writing anything: tidemark plan ${name}`,
    `Create ${table} and fill it, while ${old} stays as it is: tidemark run ${name}`,
    `Keep ${table} up to date: tidemark start`,
    definition.isSynchronous
      ? `Make your queries read ${table}. Doris will not send them there, as it does to the view.`
      : `Compare the two, and make your queries read ${table}.`,
    ...(definition.isSynchronous
      ? []
      : [
          `If ${old} has older buckets than ${table}, copy them to a table of your own. Their source rows have gone or expired.`,
        ]),
    ...(isView(origin) ? [] : [pause]),
  ];
  return [
    source.retention === undefined &&
      `If old rows are purged from ${source.table}, set source.retention in ${file}, so that their buckets are kept.`,
    isDoris && source.timeUnit !== undefined && checkZone,
    ...(isAdopted ? takeOver : buildBeside),
    drop && `Once you are satisfied, ${drop}`,
  ].flatMap((step) => (step ? [printable(step)] : []));
}

function stopSteps({ origin, definition, reads }: Translation): { pause?: string; drop?: string } {
  const { kind, name, cron, changes } = origin;
  const literal = (text: string) => `'${text.replaceAll("'", "''")}'`;
  if (kind === "job") {
    const which = `WHERE jobname = '${name.replace(/[\\']/g, "\\$&")}';`;
    return {
      pause: `Pause the old job in Doris: PAUSE JOB ${which}`,
      drop: `drop the old job in Doris: DROP JOB ${which}`,
    };
  }
  const unschedule = cron?.name === undefined ? undefined : `SELECT cron.unschedule(${literal(cron.name)});`;
  if (isView(origin)) {
    const dialect = definition.select[0]?.dialect ?? "postgres";
    const id = (text: string) => (/^[a-z_][a-z\d_]*$/.test(text) ? text : quoteName(text, dialect));
    const [view, table] = [definition.target, reads[0]].map((each) =>
      [each.database, each.name].flatMap((part) => (part ? id(part) : [])).join("."),
    );
    const statement = `DROP MATERIALIZED VIEW ${view}${definition.isSynchronous ? ` ON ${table}` : ""};`;
    return { drop: `drop the view: ${[unschedule, statement].filter(Boolean).join(" ")}` };
  }
  if (cron?.name === undefined || origin.sharesCommand || origin.routine) {
    const others = changes.filter(({ table }) => mayBeSameTable(table, definition.target));
    const statements = [{ verb: "INSERT", line: origin.statement.line }, ...others];
    return {
      pause: `Stop running ${statements.map(({ verb, line }) => `the ${verb} of line ${line}`).join(" and ")}.`,
    };
  }
  return {
    pause: `Pause the old job: SELECT cron.alter_job(jobid, active := false) FROM cron.job WHERE jobname = ${literal(cron.name)};`,
    drop: `remove the old job: ${unschedule}`,
  };
}
