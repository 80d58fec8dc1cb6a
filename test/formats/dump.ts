// Writes format-2.sql. Run it only while format 2 is unreleased: npm run build && npx jiti test/formats/dump.ts URL
// URL names an empty PostgreSQL 15 database, with the extension hll available.
import { execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { createTidemark } from "../../dist/index.js";
import jobs from "./jobs.js";

const [url] = process.argv.slice(2);
const tidemark = await createTidemark({ connections: { default: url }, jobs });

async function check(running) {
  const { errors = [], passes = [] } = await running;
  const failure = [...errors, ...passes].find(({ error }) => error);
  if (failure) throw new Error(failure.error);
}

try {
  await tidemark.sql("CREATE TABLE e (ts timestamptz, k text, v bigint)");
  await tidemark.sql(`INSERT INTO e VALUES ('2025-02-01 08:00Z', 'a', 1), ('2025-03-01 08:00Z', 'a', 2),
    ('2025-03-05 08:00Z', 'a', 4), ('2025-03-10 09:59Z', 'a', 8)`);
  await tidemark.sql("CREATE TABLE q AS SELECT timestamptz '2025-03-10 09:59Z' AS ts");
  await check(tidemark.apply({ now: "2025-03-10T10:00Z" }));
  await check(tidemark.run({ now: "2025-03-10T10:00Z" }));
  await tidemark.sql("DELETE FROM e WHERE v = 1");
  // Adopted history that is older than the source gives the jobs a stored horizon, as format 1 has.
  await tidemark.sql("DELETE FROM tidemark.progress WHERE job <> 'queued'");
  await check(tidemark.apply({ now: "2025-03-10T10:01Z", adopt: true }));
  await check(tidemark.run({ now: "2025-03-10T10:01Z" }));
} finally {
  await tidemark.close();
}

const dump = execFileSync("pg_dump", ["--no-owner", "--no-privileges", url], { encoding: "utf8" });
const lines = dump.split("\n").filter((line) => !/^(--|SET \w+ = |\\(un)?restrict |$)/.test(line));
writeFileSync(new URL("format-2.sql", import.meta.url), `${lines.join("\n")}\n`);
