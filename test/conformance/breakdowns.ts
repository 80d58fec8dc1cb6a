import { approxCountDistinct, count } from "tidemark";
import { expect, test } from "vitest";
import { BY_BROWSER, BY_COUNTRY, expectGrouped, MONTHS, views, withViews } from "../support/views.js";
import { at, expectClean, run, succeeds } from "../support/world.js";

export function breakdowns(database) {
  test("each breakdown equals its own GROUP BY, and follows a re-run of a key that it lacks", async () => {
    const db = await withViews(database);
    const levels = [
      { grain: "all", table: "total", dimensions: [] },
      { grain: "all", table: "countries", dimensions: ["country"] },
      { grain: "1m", table: "minutes", dimensions: [] },
      BY_COUNTRY,
      BY_BROWSER,
    ];
    const tidemark = await db.tidemark(views({ levels }));
    await run(tidemark, "10:00");
    await expectGrouped(db, levels);
    await db.sql("DELETE FROM e WHERE v = 1");
    await db.insert("e", ["03-01 08:00", "de", "safari", 64], ["03-01 08:00", "fr", "opera", 128]);
    await succeeds(tidemark.rerun("e", { from: at("03-01"), to: at("03-02"), keys: { country: "de" } }));
    await db.sql("DELETE FROM e WHERE v = 128");
    await expectGrouped(db, levels);
    await expectClean(tidemark, { keys: { country: "de" } });
  });

  test("a breakdown that is given other dimensions is rebuilt, and counts a value of two groups once", async () => {
    const db = await withViews(database);
    await db.insert("e", ["09:00", "fr", "chrome", 8]);
    const measures = { n: count(), sizes: approxCountDistinct("v") };
    await run(await db.tidemark(views({ measures, levels: [BY_COUNTRY, MONTHS] })), "10:00");
    const changed = await db.tidemark(views({ measures, levels: [{ ...BY_BROWSER, table: "by_country" }, MONTHS] }));
    const { jobs, errors } = await changed.apply({ now: at("10:01") });
    expect([errors, jobs[0].changes]).toEqual([undefined, ["new dimensions or buckets in by_country"]]);
    expect(await db.rows("by_country", "ts, browser, n, sizes")).toEqual([
      "00:00 NULL 1 1",
      "00:00 chrome 3 2",
      "03-01 00:00 firefox 2 2",
      "03-05 00:00 chrome 1 1",
    ]);
    expect(await db.rows("months", "n, sizes")).toEqual(["7 6"]);
  });
}
