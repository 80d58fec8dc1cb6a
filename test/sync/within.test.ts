import { createTidemark, sql } from "tidemark";
import { describe, expect, test } from "vitest";
import { dorisDouble, embedded, postgres } from "../support/databases.js";
import { at, expectClean, held, run, succeeds } from "../support/world.js";
import { failure, faultsIn, sync, written } from "./scene.js";

const COLUMNS = { ts: "time", id: "bigint", k: "text" };
const columns = Object.keys(COLUMNS);
const ALL = columns.join(", ");
const hours = { from: at("09:00"), to: at("12:00"), now: at("12:00") };

describe.for([postgres, embedded(), dorisDouble])("a sync within $name", (database) => {
  const it = test.skipIf(!database.available);

  async function start(options, ...rows) {
    const world = await database.open();
    await world.table("e", COLUMNS);
    await world.insert("e", ...rows);
    const tidemark = await world.tidemark(sync({ columns, ...options }));
    const expectEqual = async () => expect(await world.rows("c", ALL)).toEqual(await world.rows("e", ALL));
    return { world, tidemark, expectEqual };
  }

  it("keeps identical rows, and writes only what is new", async () => {
    const twin = ["10:00:10", 1, null];
    const { world, tidemark, expectEqual } = await start({}, twin, twin, ["10:00:10", 1, ""], ["03-01 08:00", 2, "a"]);
    expect(written(await run(tidemark, "10:01"))).toBe(4);
    expect(written(await run(tidemark, "10:02"))).toBe(0);
    await world.insert("e", twin, ["10:02:10", 3, "b"]);
    expect(written(await run(tidemark, "10:03"))).toBe(2);
    expect((await tidemark.plan()).jobs[0].writes[0].sql).toMatch(/INSERT INTO/);
    expect(faultsIn(await tidemark.doctor())).toEqual([]);
    await expectEqual();
  });

  it("counts the copies of a row when it verifies, and repairs them", async () => {
    const twin = ["10:00:10", 1, "a"];
    const source = { retention: "forever" };
    const { world, tidemark, expectEqual } = await start(
      { source },
      twin,
      twin,
      ["10:01:10", 2, "b"],
      ["10:02", 3, "c"],
    );
    await run(tidemark, "10:05");
    await world.sql("DELETE FROM e WHERE id < 3");
    await world.insert("e", twin, ["10:01:10", 2, "B"]);
    const { levels } = await tidemark.verify({ ...hours, show: 5 });
    expect(levels[0]).toMatchObject({ compared: 5, missing: 1, extra: 2, different: 0 });
    expect(levels[0].spans).toHaveLength(1);
    expect(levels[0].rows.at(-1)).toMatchObject({
      key: { k: "a" },
      stored: { copies: "2" },
      expected: { copies: "1" },
    });
    await tidemark.verify({ ...hours, repair: true });
    await expectEqual();
    await expectClean(tidemark, hours);
  });

  it("moves a keyed row whose time changes, however old its last place", async () => {
    const rows = [
      ["03-01 08:00", 1, "a"],
      ["03-01 08:00", 2, "b"],
      ["10:00:10", 3, "c"],
    ];
    const { world, tidemark, expectEqual } = await start({ keyColumns: ["ID"] }, ...rows);
    await run(tidemark, "10:01");
    await world.sql("UPDATE e SET ts = '2025-03-10 10:01:30', k = 'A' WHERE id IN (1, 3)");
    expect(written(await run(tidemark, "10:02"))).toBe(2);
    await expectEqual();
    await world.sql("DELETE FROM e WHERE id = 3");
    await run(tidemark, "10:03");
    await expectEqual();
    await expectClean(tidemark, hours);
  });

  it("fails, and writes nothing, when the source has a key twice", async () => {
    const { world, tidemark } = await start({ keyColumns: ["id"] }, ["10:04:10", 1, "a"], ["10:04:20", 1, "b"]);
    expect(await failure(tidemark)).toMatch(/keyColumns/);
    expect(await world.rows("c", ALL)).toEqual([]);
  });

  it("takes a key that includes time, and re-runs one key", async () => {
    const rows = [
      ["10:00:10", 1, "a"],
      ["10:00:20", 1, "b"],
      ["10:00:20", 2, "c"],
    ];
    const { world, tidemark } = await start({ keyColumns: ["id", "ts"] }, ...rows);
    await run(tidemark, "10:01");
    await world.sql("UPDATE e SET k = 'x' WHERE id > 0");
    await succeeds(tidemark.rerun("c", { ...hours, keys: { id: "1" } }));
    expect(await world.rows("c", ALL)).toEqual(["10:00:10 1 x", "10:00:20 1 x", "10:00:20 2 c"]);
  });

  it("copies a filtered slice by closed day, once", async () => {
    const { world, tidemark } = await start(
      {
        ...{ grain: "1d", closedOnly: true, timeZone: "Asia/Shanghai", source: { where: sql`id > 0` } },
        ...{ columns: ["id", { loud: sql`upper(k)` }], target: { table: "c", timeColumn: "seen" } },
      },
      ["03-09 15:59:59.999999", 1, "a"],
      ["03-09 12:00", 0, "filtered"],
      ["03-09 16:00", 2, "b"],
    );
    await run(tidemark, "15:59");
    await succeeds(tidemark.rerun("c", { from: at("03-09"), to: at("03-11"), now: at("15:59") }));
    expect(await world.rows("c", "seen, id, loud")).toEqual(["03-09 15:59:59.999999 1 A"]);
    await expectClean(tidemark, { from: at("03-09"), to: at("03-11"), now: at("15:59") });
    expect(written(await run(tidemark, "16:01"))).toBe(1);
    expect(written(await run(tidemark, "16:02"))).toBe(0);
    expect(await world.rows("c", "id")).toEqual(["1", "2"]);
  });

  it("keeps the rows that the source has purged", async () => {
    const rows = [
      ["09:00:10", 1, "a"],
      ["09:30:10", 2, "b"],
      ["09:30:50", 3, "c"],
      ["10:00:10", 4, "d"],
    ];
    const { world, tidemark } = await start({}, ...rows);
    await run(tidemark, "10:01");
    await world.sql("DELETE FROM e WHERE id < 3");
    await held(tidemark.rerun("c", hours));
    expect(await world.rows("c", "id")).toEqual(["1", "2", "3", "4"]);
  });

  it.for([[[]], [["id"]]])("mirrors a table that has no time, with the key %j", async ([keyColumns]) => {
    const options = { grain: "all", keyColumns, source: { timeColumn: undefined } };
    const { world, tidemark, expectEqual } = await start(options, [null, 1, "a"], ["10:00", 2, "b"]);
    await run(tidemark, "10:01");
    await world.sql("DELETE FROM e WHERE id = 2");
    await world.insert("e", ["10:00", 3, "c"]);
    await run(tidemark, "10:02");
    await expectEqual();
  });

  it("adds a new source column when it is applied", async () => {
    const { world, tidemark } = await start({ columns: undefined }, ["10:00:10", 1, "a"]);
    await run(tidemark, "10:01");
    await world.sql("ALTER TABLE e ADD COLUMN w int DEFAULT '7'");
    const later = await world.tidemark(sync());
    expect(await failure(later)).toMatch(/the new column w.*apply/);
    await later.apply({ now: at("10:06") });
    await run(later, "10:06");
    expect(await world.rows("c", "id, w")).toEqual(["1 7"]);
  });

  it("names the column that a value does not fit, and leaves the span as it was", async () => {
    const { world, tidemark } = await start({}, ["10:00:10", 1, "abcd"]);
    const tail = world.dialect === "doris" ? "DUPLICATE KEY (ts) DISTRIBUTED BY HASH (ts) BUCKETS 1" : "";
    await world.sql(`CREATE TABLE c (ts ${tail ? "DATETIME(6)" : "timestamptz"}, id int, k varchar(4)) ${tail}`);
    await run(tidemark, "10:01");
    await world.sql("UPDATE e SET k = 'abcd ' WHERE id = 1");
    expect(await failure(tidemark, "10:02")).toMatch(/does not fit the column "k"/);
    await world.sql("UPDATE e SET k = 'a', id = 2147483648 WHERE id = 1");
    expect(await failure(tidemark, "10:03")).toMatch(/does not fit the column "id"/);
    expect(await world.rows("c", ALL)).toEqual(["10:00:10 1 abcd"]);
  });
});

test.skipIf(!postgres.available)("a Postgres copy notices changes that its types call equal", async () => {
  const world = await postgres.open();
  await world.sql(
    "CREATE TABLE e (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, ts timestamptz, n numeric, j json, i interval)",
  );
  await world.sql("CREATE TABLE c (LIKE e INCLUDING ALL)");
  await world.sql(`INSERT INTO e VALUES (DEFAULT, '2025-03-10 10:00Z', 1.0, '{"a": 1}', '1 day')`);
  const tidemark = await world.tidemark(sync(), sync({ name: "d", target: "d", keyColumns: ["id"] }));
  await run(tidemark, "10:01");
  await world.sql("UPDATE e SET n = 1.00, i = '24 hours'");
  await run(tidemark, "10:02");
  for (const table of ["c", "d"]) {
    expect(await world.sql(`SELECT id, ts, n, j, i FROM ${table}`)).toEqual(await world.sql("TABLE e"));
  }
});

test.skipIf(!postgres.available)("a key that is respelt under a collation that folds it is not doubled", async () => {
  const world = await postgres.open();
  await world.sql("CREATE COLLATION loose (provider = icu, locale = 'und-u-ks-level2', deterministic = false)");
  await world.sql("CREATE TABLE e (ts timestamptz, k text COLLATE loose, code char(3), v int)");
  await world.sql("INSERT INTO e VALUES ('2025-03-10 10:00Z', 'a', 'x', 1)");
  const tidemark = await world.tidemark(sync({ keyColumns: ["k", "code"] }));
  await run(tidemark, "10:01");
  await world.sql("UPDATE e SET k = 'A', v = 2");
  await run(tidemark, "10:02");
  expect(await world.rows("c", "k, code, v")).toEqual(await world.rows("e", "k, code, v"));
  expect(written(await run(tidemark, "10:03"))).toBe(0);
});

test.skipIf(!postgres.available)("a text that is no date fails by its column's name", async () => {
  const world = await postgres.open();
  await world.sql("CREATE TABLE e AS SELECT timestamptz '2025-03-10 10:04Z' AS ts, text 'soon' AS due");
  await world.sql("CREATE TABLE c (ts timestamptz, due date)");
  expect(await failure(await world.tidemark(sync()))).toMatch(/does not fit the column "due"/);
});

test.for([
  [{ grain: "1d", closedOnly: true, source: { retention: "1d" } }, /nothing would be copied/],
  [{ measures: {} }, /unknown field "measures"/],
  [{ keycolumns: ["id"] }, /Did you mean "keyColumns"/],
  [{ columns: [] }, /"columns" is empty/],
  [{ grain: "all", closedOnly: true }, /never closes/],
  [{ grain: "1d", target: { table: "c", timeAs: "date" } }, /Remove "timeAs"/],
])("a sync with %j is refused", async ([options, message]) => {
  await expect(createTidemark({ jobs: [sync(options)] })).rejects.toThrow(message);
});
