import { sql, sum } from "tidemark";
import { describe, expect, test } from "vitest";
import { realDoris } from "../support/databases.js";
import { at, rollup } from "../support/world.js";

const doris = realDoris({ replicas: 1 });
const EMAIL = "ann@example.com";

if (!doris.available)
  process.stderr.write("Skipping errors on a real Doris. To run them: set TIDEMARK_TEST_DORIS_URL\n");

describe.skipIf(!doris.available)("on a real Doris", () => {
  test.each([
    ["JSON", sql`length(CAST(json_parse(email) AS STRING))`],
    ["a number", sql`bitmap_count(to_bitmap_with_check(email))`],
  ])("only the caller sees a value that is not %s", async (_, value) => {
    const world = await doris.open();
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
    const world = await doris.open();
    const numbers = (rows) => world.sql(`SELECT number FROM numbers("number" = "${rows}")`);
    await expect(numbers(600_000)).rejects.toThrow("over the limit");
    expect(await numbers(3)).toHaveLength(3);
  });
});
