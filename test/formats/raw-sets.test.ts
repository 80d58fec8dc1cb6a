import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";
import { apply, createRole, execute, readAs, refusal } from "../schema/support.js";
import { postgresBin } from "../servers/postgres.js";
import { postgres } from "../support/databases.js";
import { at, expectClean, run } from "../support/world.js";
import job from "./raw-sets-job.js";

const it = test.skipIf(!postgres.available);

async function restored() {
  const db = await postgres.open();
  const dump = fileURLToPath(new URL("format-1-raw-sets.sql", import.meta.url));
  execFileSync(postgresBin("psql"), ["-q", "-v", "ON_ERROR_STOP=1", "-f", dump, db.url]);
  return db;
}

it("sets of raw values become hashes, in old tables too, and nothing is counted twice", async () => {
  const db = await restored();
  // The stored sets are the only record of the hour from 08:00. Updates of a published table need a replica identity.
  await execute(db, "DELETE FROM e WHERE ts < '2025-03-10 09:00Z'", "CREATE PUBLICATION everything FOR ALL TABLES");
  const rest = () => execFileSync(postgresBin("pg_dump"), ["-T", "e", db.url], { encoding: "utf8" });
  expect(rest()).toContain("example.com");
  const runners = [await db.tidemark(job), await db.tidemark(job)];
  expect(await refusal(runners[0].verify({ now: at("10:00") }))).toContain("tidemark apply visits");
  await Promise.all(runners.map((tidemark) => apply(tidemark, "10:00")));
  expect(rest()).not.toContain("example.com");
  expect((await runners[0].plan({ now: at("10:00") })).jobs).toMatchObject([{ changes: [], ddl: [] }]);

  await db.sql(String.raw`INSERT INTO e VALUES ('2025-03-10 10:00Z', 'x', 'bo"b\ 1.0@example.com', 20),
    ('2025-03-10 10:00Z', 'x', 'zoë@example.com', 100.00), ('2025-03-10 10:00Z', 'x', 'bo"b\ 1@example.com', 10)`);
  await run(runners[0], "10:01");
  expect(await db.rows("visits_3h", "ts, n, users, prices")).toEqual(["08:00 2 2 2", "09:00 5 3 3", "10:00 8 4 4"]);
  // As in count(DISTINCT …), the pair of two NULLs at 09:31 is a value.
  expect(await db.rows("visits_3h", "ts, pairs")).toEqual(["08:00 2", "09:00 4", "10:00 5"]);
  await expectClean(runners[0], { from: at("09:00"), now: at("10:30") });
  expect(rest()).not.toContain("example.com");
});

it("a plain run hashes the sets, and makes the view check its reader's rights", async () => {
  const db = await restored();
  const reader = await createRole(db);
  await execute(
    db,
    `GRANT SELECT ON visits_1h, visits_3h TO ${reader}`,
    "ALTER TABLE visits_1h ENABLE ROW LEVEL SECURITY",
  );
  expect(await readAs(db, reader, "SELECT n FROM visits_3h")).toBe("2 5");
  await run(await db.tidemark(job), "10:01");
  expect(await readAs(db, reader, "SELECT n FROM visits_3h")).toBe("");
  // The hash is a stored format: the first 22 characters of SHA-256 of the value's JSON text, in base 64.
  const hash = createHash("sha256").update('"ann@example.com"').digest("base64").slice(0, 22);
  expect(await db.rows(`visits_1h WHERE users__sha ? '${hash}'`, "ts")).toEqual(["08:00", "09:00"]);
});

it("columns and tables that only look like those of format 1 keep their values", async () => {
  const db = await restored();
  const copies = ["visits_1h__old_20261230000000", "visits_1h__old_20261231000000", "visits_1h__new_abcdef"];
  await execute(
    db,
    `ALTER TABLE visits_1h ADD n__set jsonb DEFAULT '["mine"]'`,
    `CREATE TABLE ${copies[0]} AS TABLE visits_1h`,
    ...copies
      .slice(1)
      .flatMap((copy) => [
        `CREATE TABLE ${copy} (LIKE visits_1h INCLUDING ALL)`,
        `INSERT INTO ${copy} TABLE visits_1h`,
      ]),
  );
  await run(await db.tidemark(job), "10:01");
  expect(await db.rows("visits_1h WHERE users__sha IS NOT NULL", "DISTINCT n__set")).toEqual(['["mine"]']);
  for (const copy of copies)
    expect(await db.rows(`${copy} WHERE users__set ? 'ann@example.com'`, "count(*)")).toEqual(["2"]);
});
