import { randomBytes } from "node:crypto";
import { sql, sum } from "tidemark";
import { describe, expect, onTestFinished, test } from "vitest";
import { at, rollup, World } from "../support/world.js";

const serverUrl = process.env.TIDEMARK_TEST_DORIS_URL?.trim();
const EMAIL = "ann@example.com";

if (!serverUrl) process.stderr.write("Skipping errors on a real Doris. To run them: set TIDEMARK_TEST_DORIS_URL\n");

async function open() {
  const name = `tidemark_test_${randomBytes(6).toString("hex")}`;
  const inDatabase = (database) => Object.assign(new URL(serverUrl), { pathname: `/${database}` }).href;
  const server = await World.open("doris", { url: inDatabase("") });
  onTestFinished(async () => {
    for (const each of [name, `${name}_state`]) await server.sql(`DROP DATABASE IF EXISTS ${each} FORCE`);
  });
  await server.sql(`CREATE DATABASE ${name}`);
  return World.open("doris", { url: inDatabase(name), stateDatabase: `${name}_state`, replicas: 1, buckets: 1 });
}

describe.skipIf(!serverUrl)("on a real Doris", () => {
  test.each([
    ["JSON", sql`length(CAST(json_parse(email) AS STRING))`],
    ["a number", sql`bitmap_count(to_bitmap_with_check(email))`],
  ])("only the caller sees a value that is not %s", async (_, value) => {
    const world = await open();
    await world.table("e", { ts: "time", email: "text" });
    await world.insert("e", ["10:00", EMAIL]);
    const tidemark = await world.tidemark(rollup({ measures: { s: sum(value) } }));
    const { passes } = await tidemark.run({ now: at("10:02"), kind: "tick" });
    expect(passes[0].error).toContain(EMAIL);
    const status = JSON.stringify(await tidemark.status());
    expect(status).toContain("row values withheld");
    expect(status).not.toContain(EMAIL);
  });

  test("sql refuses a result that is too large, and then works", async () => {
    const world = await open();
    const numbers = (rows) => world.sql(`SELECT number FROM numbers("number" = "${rows}")`);
    await expect(numbers(600_000)).rejects.toThrow("over the limit");
    expect(await numbers(3)).toHaveLength(3);
  });
});
