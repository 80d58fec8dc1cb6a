import { count, sql, sum } from "tidemark";
import { describe, expect, test } from "vitest";
import { forceCommand } from "../../src/run/holds.js";
import { postgres } from "../support/databases.js";
import { at, rollup, run, series, statusOf, succeeds } from "../support/world.js";

/** Two rows a day from 02-01 to 03-09. Each step is a run at a time, under a horizon. The source is purged up to the last. */
async function afterOutages(options, steps: [now: string, horizon?: string][]) {
  const db = await postgres.open();
  await db.table("e");
  await db.insert("e", ...series("02-01", 74, 12));
  let tidemark;
  for (const [now, horizon] of steps) {
    tidemark = await db.tidemark(rollup({ grain: "1h", ...options, source: { retention: horizon && at(horizon) } }));
    await run(tidemark, now);
  }
  return { db, tidemark };
}

/** Runs the commands of the alert, which `verify` must give too, and returns their spans. */
async function forceAsPrinted(tidemark) {
  const { message } = (await statusOf(tidemark)).alerts.find(({ name }) => name === "TidemarkHistoryGap");
  const { levels } = await tidemark.verify({ now: at("10:00") });
  const gaps = levels.flatMap(({ target, gaps = [] }) => gaps.map((span) => ({ target, ...span })));
  expect(message).toContain(`run "${forceCommand("e", gaps)}".`);
  const spans = [...message.matchAll(/"tidemark rerun e --from (\S+) --to (\S+) --force"/g)].map((each) =>
    each.slice(1),
  );
  for (const [from, to] of spans) await succeeds(tidemark.rerun("e", { from, to, force: true, now: at("10:00") }));
  expect((await statusOf(tidemark)).gaps).toEqual([]);
  return spans;
}

describe.skipIf(!postgres.available)("the command that is printed for a gap", () => {
  test("ends the wider gap of a level that reads the source", async () => {
    const measures = { n: count(), s: sum("v"), usual: sql`mode() WITHIN GROUP (ORDER BY v)` };
    const options = { measures, levels: { "1d": "e_1d" } };
    const { db, tidemark } = await afterOutages(options, [["03-03 06:00"], ["10:00", "03-05 06:00"]]);
    expect(await forceAsPrinted(tidemark)).toEqual([[at("03-03"), at("03-06")]]);
    expect(await db.rows("e_1d")).toEqual(
      await db.query(`SELECT ${db.trunc("day")}, count(*) AS n, sum(v) FROM e GROUP BY 1`),
    );
  });

  test("erases nothing between two gaps, or in the rest of a month that only follows them", async () => {
    const { db, tidemark } = await afterOutages({ levels: { "1d": "e_1d", "1mo": "e_1mo" } }, [
      ["02-05"],
      ["02-20", "02-07"],
      ["10:00", "02-22"],
    ]);
    await db.sql("DELETE FROM e WHERE ts < '2025-02-05Z' OR ts >= '2025-02-07Z' AND ts < '2025-02-20Z'");
    expect(await forceAsPrinted(tidemark)).toEqual([
      [at("02-05"), at("02-07")],
      [at("02-20"), at("02-22")],
    ]);
    expect(await db.rows("e_1mo")).toEqual(["02-01 00:00 56 56", "03-01 00:00 18 18"]);
  });

  test("stays that of the finer gap, when verify is asked for another part of the month", async () => {
    const { tidemark } = await afterOutages({ levels: { "1mo": "e_1mo" } }, [["02-05"], ["10:00", "02-07"]]);
    const { levels } = await tidemark.verify({ from: at("02-10"), to: at("02-12"), now: at("10:00") });
    const gaps = levels.flatMap(({ target, gaps = [] }) => gaps.map((span) => ({ target, ...span })));
    expect(forceCommand("e", gaps)).toBe(`tidemark rerun e --from ${at("02-05")} --to ${at("02-07")} --force`);
  });
});
