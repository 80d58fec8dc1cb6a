import { readdirSync, readFileSync } from "node:fs";
import { posix } from "node:path";
import { expect, test } from "vitest";

const SQL =
  /\b(DELETE|DROP|TRUNCATE|RENAME|GRANT|REVOKE|KILL|CANCEL|LOCK TABLE|OVERWRITE|REPLACE|UPDATE|ALTER|MERGE)\b/;
const CALLS =
  /pg_(terminate|cancel)_backend|advisory_|DORIS_DELETE_SIGN|\bdropTable\(|\b(rm|rmdir|unlink|writeFile|chmod)(Sync)?\(|renameSync/;

/** These only print such a statement as advice, or recognise one. */
const ONLY_MENTIONING = [
  "engines/doris/catalog.ts",
  "engines/doris/doctor/grants.ts",
  "engines/doris/immutable.ts",
  "engines/doris/keyless/duplicate.ts",
  "engines/doris/keyless/settings.ts",
  "engines/doris/lease/load.ts",
  "engines/doris/policies.ts",
  "engines/doris/ownership/old-jobs.ts",
  "engines/doris/doctor/server.ts",
  "engines/doris/schema/changes.ts",
  "engines/doris/schema/names.ts",
  "engines/doris/session/client.ts",
  "engines/doris/session/hints.ts",
  "engines/mysql/doctor.ts",
  "engines/postgres/session/connector.ts",
  "engines/postgres/doctor/grants.ts",
  "engines/postgres/foreign-rules.ts",
  "engines/postgres/ownership/environments.ts",
  "engines/postgres/queue/ranges.ts",
  "engines/postgres/queue/bind.ts",
  "engines/postgres/schema/relation.ts",
  "engines/postgres/xid/doctor.ts",
  "engines/sql/fit.ts",
  "run/ownership/check.ts",
  "run/pause.ts",
  "import/companions.ts",
  "import/cut-over.ts",
  "import/statements/changes.ts",
  "import/statements/insert.ts",
  "import/translate.ts",
  "import/upsert.ts",
];

const read = (path) => readFileSync(new URL(`../../${path}`, import.meta.url), "utf8");

/** The last column of each table names files, and its heading may name their folder. */
function documentedFiles() {
  const files = [];
  let folder = "";
  for (const line of read("docs/statements.md").split("\n")) {
    const cell = line.split("|").at(-2)?.trim() ?? "";
    const names = [...cell.matchAll(/`(.+?)`/g)].map(([, name]) => name);
    if (/^in\b/.test(cell)) folder = names[0] ?? "";
    else files.push(...names.map((name) => posix.join(folder, name)));
  }
  return [...new Set(files)];
}

test("docs/statements.md names exactly the files that can delete, overwrite, drop, grant or lock", () => {
  const found = readdirSync(new URL("../../src", import.meta.url), { recursive: true, encoding: "utf8" })
    .filter((file) => file.endsWith(".ts"))
    .filter((file) => {
      const code = read(`src/${file}`).replace(/^\s*(\/\/|\/\*\*|\*).*$/gm, "");
      return SQL.test(code) || CALLS.test(code);
    });
  expect(found.sort()).toEqual([...documentedFiles(), ...ONLY_MENTIONING].sort());
});
