import { count, sql, sum } from "tidemark";
import { expect, test } from "vitest";
import { at, rollup } from "../support/world.js";

export function refusals(database) {
  test("a job that does not fit the database is refused by name, nothing is written, and the others run", async () => {
    const db = await database.open();
    await db.table("e", { ts: "time", k: "text", v: "bigint" });
    await db.table("wrong_key", { ts: "time", k: "text", n: "bigint", s: "bigint" }, "ts");
    await db.table("no_measure", { ts: "time", n: "bigint" }, "ts");
    await db.insert("e", ["10:00", "a", 1]);
    const faults: Record<string, [object, RegExp]> = {
      table: [{ source: { table: "nope" } }, /"nope" does not exist\. Check source\.table/],
      catalog: [{ source: { table: "lake.dw.e" } }, /names a catalog, which only Doris has|no catalog "lake"/],
      time: [{ source: { timeColumn: "tss" } }, /no column "tss"\. Did you mean "ts"\?/],
      text: [{ source: { timeColumn: "k" } }, /"k" is .* not a time/],
      epoch: [{ source: { timeColumn: "v" } }, /timeUnit/],
      dimension: [{ dimensions: ["kk"] }, /no column "kk"/],
      measure: [{ measures: { s: sum("w") } }, /no column "w"/],
      filter: [{ source: { where: sql`nope = 1` } }, /nope/],
      second: [{ source: { where: sql`true; DROP TABLE e` } }, /second statement/],
      escape: [{ source: { where: sql`true) OR (true` } }, /brackets/],
      quoted: [{ source: { where: sql`k = '${"x"}'` } }, /inside quotes/],
      twice: [{ dimensions: ["k"], measures: { K: count() } }, /two columns named "K"/],
      itself: [{ target: "e" }, /is the source itself/],
      key: [{ target: "wrong_key", dimensions: ["k"] }, /wrong_key.*key/s],
      column: [{ target: "no_measure" }, /no column "s".*ADD COLUMN/s],
    };
    const before = await db.tables();
    const broken = Object.entries(faults).map(([name, [options]]) => rollup({ name, target: `t_${name}`, ...options }));
    const { passes } = await (await db.tidemark(...broken)).run({ now: at("10:01") });
    expect(passes).toMatchObject(
      Object.entries(faults).map(([job, [, error]]) => ({
        job,
        outcome: "failure",
        errorCode: "BAD_JOB",
        error: expect.stringMatching(error),
      })),
    );
    expect(await db.tables()).toEqual(before);
    await (await db.tidemark(broken[0], rollup())).run({ now: at("10:01") });
    expect(await db.rows("e_1m")).toEqual(["10:00 1 1"]);
  });

  test("bad usage throws before anything is written", async () => {
    const db = await database.open();
    await db.table("e");
    const tidemark = await db.tidemark(rollup());
    const span = { from: at("10:00"), to: at("11:00") };
    await expect(tidemark.rerun("e", { ...span, to: at("10:00") })).rejects.toThrow(/is empty/);
    await expect(tidemark.rerun("e", { ...span, keys: { k: "a" } })).rejects.toThrow(
      /"k" is not one of its key columns/,
    );
    await expect(tidemark.rerun("e", { ...span, key: { k: "a" } })).rejects.toThrow(/unknown field "key"/);
    await expect(tidemark.rerun("f", span)).rejects.toThrow(/no job "f"/);
    await expect(tidemark.run({ now: "+1h" })).rejects.toThrow(/in the future/);
    expect(await db.tables()).toEqual(["e"]);
  });

  test("a query that returns one key twice fails, and does not pick one", async () => {
    const db = await database.open();
    await db.table("e");
    await db.insert("e", "10:00=1");
    const query = ({ bucket, inSpan }) => sql`SELECT ${bucket("ts")} AS ts, v FROM e WHERE ${inSpan("ts")}`;
    const tidemark = await db.tidemark(rollup({ query }));
    await tidemark.run({ now: at("10:01") });
    await db.insert("e", "10:00=2");
    expect((await tidemark.run({ now: at("10:02") })).passes).toMatchObject([
      { outcome: "failure", error: expect.stringContaining("keyColumns") },
    ]);
    expect(await db.rows("e_1m", "v")).toEqual(["1"]);
  });
}
