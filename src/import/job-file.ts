import { printable } from "../observe/text.js";
import type { Measure } from "./measures.js";
import type { Value } from "./scope.js";
import { fullName } from "./tables.js";
import type { Rollup } from "./translate.js";

type Field = readonly [name: string, code: string | undefined];

/** The TypeScript of a job file. Whatever came from the SQL file stays inside a string or a comment. */
export function renderJobFile(rollup: Rollup): string {
  const imports = new Set(["defineRollup"]);
  const fragment = (sql: string | undefined) => {
    if (sql === undefined) return undefined;
    imports.add("sql");
    return `sql\`${escapeInvisible(sql.replace(/[\\`]|\$\{/g, "\\$&"))}\``;
  };
  const value = (of: Value) => ("column" in of ? quote(of.column) : fragment(of.sql));
  const measure = (of: Measure) => {
    if ("sql" in of) return fragment(of.sql);
    imports.add(of.call);
    const args = [of.of && value(of.of), of.where && `{ where: ${fragment(of.where)} }`];
    return `${of.call}(${args.filter(Boolean).join(", ")})`;
  };

  const { source, target } = rollup;
  const table = quote(fullName(target.table));
  const allColumns = rollup.dimensions.every(([name, of]) => "column" in of && of.column === name);
  const dimensions = allColumns
    ? `[${rollup.dimensions.map(([name]) => quote(name)).join(", ")}]`
    : object(rollup.dimensions.map(([name, of]) => [name, value(of)]));
  const definition = object([
    ["name", quote(rollup.name)],
    [
      "source",
      object([
        ["table", quote(source.table)],
        ["timeColumn", quote(source.timeColumn)],
        ["timeUnit", quote(source.timeUnit)],
        ["join", fragment(source.join)],
        ["where", fragment(source.where)],
      ]),
    ],
    [
      "target",
      target.timeColumn === undefined && target.timeAs === undefined
        ? table
        : object([
            ["table", table],
            ["timeColumn", quote(target.timeColumn)],
            ["timeAs", quote(target.timeAs)],
          ]),
    ],
    ["grain", quote(rollup.grain)],
    ["dimensions", rollup.dimensions.length === 0 ? undefined : dimensions],
    ["measures", object(rollup.measures.map(([name, of]) => [name, measure(of)]))],
    ["schedule", quote(rollup.schedule)],
    ["lookback", quote(rollup.lookback)],
  ]);
  const origin = `Imported from the Doris job ${rollup.oldName}${rollup.comment ? `: ${rollup.comment}` : "."}`;
  return [
    `// ${escapeInvisible(origin)}`,
    `import { ${[...imports].sort().join(", ")} } from "tidemark";`,
    "",
    `export default defineRollup(${definition});`,
    "",
  ].join("\n");
}

function quote(text: string | undefined): string | undefined {
  return text === undefined ? undefined : escapeInvisible(JSON.stringify(text));
}

function object(fields: readonly Field[]): string {
  const lines = fields.flatMap(([name, code]) => (code === undefined ? [] : `${key(name)}: ${code},`.split("\n")));
  return `{\n${lines.map((line) => `  ${line}\n`).join("")}}`;
}

function key(name: string): string | undefined {
  // Unless it is computed, this key sets the object's prototype.
  if (name === "__proto__") return `[${quote(name)}]`;
  return /^[a-z_]\w*$/i.test(name) ? name : quote(name);
}

/** JavaScript escapes for the characters that would end a comment's line, or make code read as it does not run. */
function escapeInvisible(text: string): string {
  return text.replace(
    /[\p{Cc}\p{Zl}\p{Zp}\p{Bidi_Control}]/gu,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
}

/** The steps from the old job to the new one. The old job is only paused until the last, so there is a way back. */
export function cutOverSteps({ name, oldName, source, target }: Rollup, file: string): string[] {
  const table = fullName(target.table);
  const oldJob = `WHERE jobname = '${oldName.replace(/[\\']/g, "\\$&")}';`;
  const checkZone =
    `Check that the old job ran in UTC, with SELECT @@time_zone; in Doris. It wrote local times, and Tidemark ` +
    `stores the buckets of an epoch column in UTC. In any other zone, set \`target\` to a new table in ${file}.`;
  return [
    `If old rows are purged from ${source.table}, set source.retention in ${file}, so that their buckets are kept.`,
    ...(source.timeUnit === undefined ? [] : [checkZone]),
    `See what will run, and how many rows of ${table} would change, without writing anything: tidemark plan ${name}`,
    `Pause the old job in Doris: PAUSE JOB ${oldJob}`,
    `Adopt ${table} without altering it, and save the rows that will change: tidemark apply ${name} --adopt`,
    `Catch up, and repair its history: tidemark run ${name}`,
    `Keep ${table} up to date: tidemark start`,
    `Once you are satisfied, drop the old job in Doris: DROP JOB ${oldJob}`,
  ].map((step) => printable(step));
}
