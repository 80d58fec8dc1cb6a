import { execFileSync } from "node:child_process";
import { fileURLToPath } from "node:url";
import { pino } from "pino";
import { createTidemark, sql, sum } from "tidemark";
import { describe, expect, onTestFinished, test } from "vitest";
import { dorisError } from "../../src/engines/doris/errors.js";
import { describeError, describeErrorPrivately } from "../../src/errors.js";
import { logPasses } from "../../src/observe/log.js";
import formatOneJobs from "../formats/jobs.js";
import { drain, queue } from "../queue/support.js";
import { postgresBin } from "../servers/postgres.js";
import { dorisDouble, embedded, postgres } from "../support/databases.js";
import { at, rollup, run } from "../support/world.js";
import { openDoris, openMariadb } from "../sync/scene.js";

const EMAIL = "ann@example.com";
const local = embedded();

/** A runner, and a way to get all that it logs, stores and serves. */
async function watch(connections, job) {
  const tidemark: any = await createTidemark({ connections, jobs: [job], metrics: { listen: 0 } });
  onTestFinished(() => tidemark.close());
  const lines = [];
  logPasses(tidemark.events, pino({}, { write: (line) => lines.push(line) }));
  const published = async () => {
    const { url } = await tidemark.start();
    const read = async (path) => (await fetch(url + path)).text();
    await expect.poll(() => read("/metrics"), { timeout: 60_000 }).toContain("created_timestamp_seconds{");
    const pages = await Promise.all(["/", `/?job=${job.options.name}`, "/metrics"].map(read));
    return { log: lines.join(""), status: JSON.stringify(await tidemark.status()), pages: pages.join("") };
  };
  return { tidemark, published };
}

/** The pass fails: its caller sees the value, and all others see only `told`. */
async function expectWithheld({ tidemark, published }, value, told) {
  const { passes } = await tidemark.run({ now: at("10:05") });
  expect(passes.find(({ error }) => error)?.error).toContain(value);
  for (const text of Object.values(await published())) {
    expect(text).toContain(told);
    expect(text).not.toContain(value);
  }
}

async function open(database) {
  const world = await database.open();
  await world.table("e", { ts: "time", email: "text" });
  await world.insert("e", ["10:00", EMAIL]);
  return world;
}

for (const database of [postgres, local]) {
  describe.skipIf(!database.available)(`on ${database.name}`, () => {
    test.each([
      ["a cast", sql`email::int`, "invalid input syntax for type integer [SQLSTATE 22P02; row values withheld]"],
      ["a cast that fails as a syntax error", sql`numnode((email || ' & &')::tsquery)`, "syntax error in tsquery"],
      ["a function that raises", sql`refuse(email)`, "a function raised an error"],
    ])("only the caller sees the value in the error of %s", async (_, value, told) => {
      const world = await open(database);
      await world.sql(`CREATE FUNCTION refuse(text) RETURNS int IMMUTABLE LANGUAGE plpgsql AS
        $$ BEGIN RAISE '% is refused', $1 USING ERRCODE = '55000', HINT = $1; END $$`);
      const job = rollup({ measures: { s: sum(value) } });
      await expectWithheld(await watch({ default: world.connection }, job), EMAIL, told);
    });

    test("only the caller sees the row that breaks a target's constraint", async () => {
      const world = await open(database);
      const watched = await watch(
        { default: world.connection },
        rollup({ dimensions: ["email"], measures: { s: sum(sql`1`) } }),
      );
      await watched.tidemark.apply({ now: at("10:05") });
      await world.sql("ALTER TABLE e_1m ADD CONSTRAINT short CHECK (length(email) < 5)");
      await expectWithheld(watched, EMAIL, "violates check constraint");
    });

    test("only the dead letters keep the value that a queue could not count", async () => {
      const world = await open(database);
      const job = queue({ source: { table: "e" }, rollup: { measures: { s: sum(sql`email::int`) } } });
      const { tidemark, published } = await watch({ default: world.connection }, job);
      await tidemark.apply();
      await drain(tidemark);
      const { log, status, pages } = await published();
      for (const text of [log, status]) expect(text).toContain("invalid input syntax for type integer");
      const stored = await world.query("SELECT document FROM tidemark.progress");
      expect([log, status, pages, ...stored].join()).not.toContain(EMAIL);
      expect(await world.rows("e_dead_letters", "error")).toEqual([expect.stringContaining(EMAIL)]);
    });

    test("sql gives its caller the whole error", async () => {
      await expect((await open(database)).sql("SELECT email::int FROM e")).rejects.toThrow(EMAIL);
    });
  });
}

describe.skipIf(!postgres.available || !dorisDouble.available)("across databases", () => {
  const target = { table: "e_1m", connection: "to" };

  test("only the caller sees the value in an error of a MariaDB source", async () => {
    const [source, to] = [await openMariadb(), await postgres.open()];
    await source.sql("CREATE TABLE e (ts datetime, email varchar(64))");
    await source.sql(`INSERT INTO e VALUES ('2025-03-10 10:00', '${EMAIL}')`);
    await source.sql(`CREATE FUNCTION refuse(email varchar(64)) RETURNS int DETERMINISTIC
      BEGIN SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = email; RETURN 1; END`);
    const job = rollup({ target, measures: { s: sum(sql`refuse(email)`) } });
    await expectWithheld(await watch({ default: source.connection, to: to.connection }, job), EMAIL, "error 1644");
  });

  test("only the caller sees a number that does not fit a target on the Doris double", async () => {
    const [source, { world: to }] = [await open(postgres), await openDoris()];
    const job = rollup({ target, measures: { s: sum(sql`'4111111111111111e30'::numeric`) } });
    const watched = await watch({ default: source.connection, to: to.connection }, job);
    await expectWithheld(watched, "4111111111111111", "a value does not fit");
  });
});

test.each([
  [`(10.0.0.1)[INVALID_ARGUMENT]parse number fail, string: '${EMAIL}'`, "INVALID_ARGUMENT"],
  [`(10.0.0.1)[INVALID_ARGUMENT]Invalid time out of ${EMAIL}`, "INVALID_ARGUMENT"],
  [`Insert has filtered data in strict mode. first_error_msg: too long. Src line: ${EMAIL}`, "filtered data"],
  [`(10.0.0.1)[INTERNAL_ERROR]cannot read '${EMAIL}/timeout'`, "INTERNAL_ERROR"],
  [`Can not cast '${EMAIL}' to INT`, "the statement failed"],
  [`some new error about ${EMAIL}`, "the statement failed"],
])("only the caller sees the value in Doris's %s", (text, told) => {
  const error = dorisError(`errCode = 2, detailMessage = ${text}`);
  expect(describeErrorPrivately(error)).toContain(text);
  expect(describeError(error)).toContain(told);
  expect(describeError(error)).not.toContain(EMAIL);
});

test("an error of Doris about the job's names is logged whole", () => {
  expect(dorisError("Unknown column 'emial' in 'table list'").message).toContain("'emial'");
});

test.skipIf(!postgres.available)("errors that format 1 stored are not shown, and go with the next save", async () => {
  const world = await postgres.open();
  const dump = fileURLToPath(new URL("../formats/format-1.sql", import.meta.url));
  execFileSync(postgresBin("psql"), ["-q", "-v", "ON_ERROR_STOP=1", "-f", dump, world.url]);
  await world.sql(`UPDATE tidemark.progress SET document = jsonb_set(jsonb_set(
    document::jsonb, '{passes,0,error}', '"${EMAIL}"'), '{queue,lastError}', '"${EMAIL}"')`);
  const copies = async () =>
    (await world.query("SELECT document FROM tidemark.progress")).join().split(EMAIL).length - 1;
  expect(await copies()).toBe(formatOneJobs.length + 1);
  const tidemark = await world.tidemark(...formatOneJobs);
  const status = JSON.stringify(await tidemark.status());
  expect(status).toContain("an earlier release");
  expect(status).not.toContain(EMAIL);
  await tidemark.apply({ now: at("10:02") });
  await run(tidemark, "10:03");
  expect(await copies()).toBe(0);
});
