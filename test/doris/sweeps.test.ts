import { sql } from "tidemark";
import { describe, expect, test } from "vitest";
import { at, BY_DAY, bothWays, EVENTS, expectSuccess, job, mariadbUrl, sentDuring, setUp } from "./harness.js";

const source = { table: "events", timeColumn: "ts", retention: "forever" };
const daily = (options = {}) => job({ grain: "1d", sweeps: { hourly: false, daily: "4d" }, ...options });

/** Rows on 7, 8 and 9 March, swept once. `sweep` sweeps again and gives the days of the source that it read. */
async function swept({ definition = daily(), ...options } = {}) {
  const scene = await setUp(options);
  await scene.insert(...["07", "08", "09"].map((day) => [`03-${day} 08:00:00`, "a", 1]));
  const tidemark = await scene.open(definition);
  expectSuccess(await tidemark.run({ now: at("10:00") }));
  const sweep = async () => {
    const sent = await sentDuring(scene.doris, async () =>
      expectSuccess(await tidemark.run({ kind: "daily", now: at("10:00") })),
    );
    const ranges = sent.flatMap(({ sql: text }) => {
      const [line = ""] = /WHERE `events`.`ts` >=.*/.exec(text) ?? [];
      const all = [...line.matchAll(/>= CAST\('([-\d]+).*?< CAST\('([-\d]+)/g)];
      return all.length > 1 ? all.slice(1) : all;
    });
    return [7, 8, 9].filter((day) =>
      ranges.some(([, from, to]) => from <= `2025-03-0${day}` && `2025-03-0${day}` < to),
    );
  };
  expect(await sweep()).toEqual([7, 8, 9]);
  return { ...scene, sweep };
}

describe.skipIf(!mariadbUrl)("a sweep on Doris", () => {
  test("reads only the partitions that have changed", async () => {
    const { sweep, insert, expectEqualToSource } = await swept();
    expect(await sweep()).toEqual([]);
    await insert(["03-08 09:00:00", "b", 2]);
    expect(await sweep()).toEqual([8]);
    expect(await sweep()).toEqual([]);
    await expectEqualToSource("totals", "day");
  });

  test("audits an old partition once, and again as soon as its version moves", async () => {
    const definition = daily({ sweeps: { hourly: false, daily: "1h", audit: "1h" } });
    const { sweep, insert, expectEqualToSource } = await swept({ definition });
    expect(await sweep()).toEqual([]);
    await insert(["03-08 09:00:00", "b", 2]);
    expect(await sweep()).toEqual([8]);
    expect(await sweep()).toEqual([]);
    await expectEqualToSource("totals", "day");
  });

  test("reads each unchanged partition once in a round of 30, oldest first", async () => {
    const { sweep } = await swept();
    const read = [];
    for (let day = 2; day <= 30; day++) read.push(await sweep());
    expect(read.filter((days) => days.length > 0)).toEqual([[7], [8], [9]]);
  });

  test("notices a partition that was refilled to the same version, or dropped", async () => {
    const { sweep, rows, insert, expectEqualToSource } = await swept();
    await rows("ALTER TABLE events DROP PARTITION p20250307000000; ALTER TABLE events DROP PARTITION p20250309000000");
    await insert(["03-07 09:00:00", "b", 2]);
    expect(await sweep()).toEqual([7, 9]);
    await expectEqualToSource("totals", "day");
  });

  test.for(bothWays("compactionChangesVersions"))("loses nothing to compaction: %o", async (switches) => {
    const { doris, sweep, expectEqualToSource } = await swept(switches);
    await doris.compact();
    expect(await sweep()).toEqual(switches.compactionChangesVersions ? [7, 8, 9] : []);
    await expectEqualToSource("totals", "day");
  });

  const lookup =
    "CREATE TABLE apps (app VARCHAR(16)) DUPLICATE KEY (app) DISTRIBUTED BY HASH (app); INSERT INTO apps VALUES ('a')";
  test.for([
    ["is not partitioned", { tables: [EVENTS.replace(BY_DAY, "DISTRIBUTED BY HASH (ts)")] }],
    [
      "is joined",
      { tables: [EVENTS, lookup], definition: daily({ source: { ...source, join: sql`JOIN apps ON app = k` } }) },
    ],
    [
      "is filtered by a subquery",
      {
        tables: [EVENTS, lookup],
        definition: daily({ source: { ...source, where: sql`k IN (SELECT app FROM apps)` } }),
      },
    ],
  ])("skips nothing when the source %s", async ([, options]) => {
    expect(await (await swept(options)).sweep()).toEqual([7, 8, 9]);
  });

  test("trusts no partition that is ranged on another column", async () => {
    const table = EVENTS.replace("v BIGINT NULL", "v BIGINT NULL, seen DATETIME NOT NULL").replace(
      "date_trunc(ts",
      "date_trunc(seen",
    );
    const { open, insert, expectEqualToSource } = await setUp({ tables: [table] });
    await insert(["03-08 08:00:00", "a", 1, at("03-08 08:00:00")]);
    const tidemark = await open(daily());
    await tidemark.run({ kind: "daily", now: at("10:00") });
    await insert(["03-08 09:00:00", "a", 2, at("09:00:00")]);
    await tidemark.run({ kind: "daily", now: at("10:00") });
    await expectEqualToSource("totals", "day");
  });
});
