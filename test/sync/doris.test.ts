import { describe, expect, test } from "vitest";
import interfaceCopy from "../../jobs/interface-copy.js";
import { expectSnapshot } from "../doris/snapshot.js";
import { dorisDouble, postgres } from "../support/databases.js";
import { run, succeeds } from "../support/world.js";
import { between, failure, openDoris, sync, syncTo, written } from "./scene.js";

/** The statements that touch the target or a scratch table. */
const ABOUT_THE_COPY = /^(?!.*`tidemark`.`jobs` WITH).*(`c`|scratch_)/s;

const ALL = "ts, id, k";

describe.skipIf(!dorisDouble.available || !postgres.available)("a sync to the Doris double", () => {
  test("the example copies a DUPLICATE KEY table by loads alone, each row once", async () => {
    const { doris, world } = await openDoris();
    await world.sql(`CREATE TABLE source_interface_report (
      ge_time DATETIME NOT NULL, app_id VARCHAR(192) NOT NULL, interface_code VARCHAR(192) NOT NULL,
      result_status TINYINT NOT NULL, application_name VARCHAR(192) NOT NULL
    ) DUPLICATE KEY (ge_time, app_id, interface_code) AUTO PARTITION BY RANGE (date_trunc(ge_time, 'day')) ()
    DISTRIBUTED BY HASH (ge_time, app_id, interface_code) BUCKETS AUTO`);
    await world.sql("CREATE TABLE target_interface_report LIKE source_interface_report");
    const call = `('${new Date(Date.now() - 1000).toISOString().slice(0, 19)}', 'app', 'login', 1, 'App')`;
    const tidemark = await world.tidemark(interfaceCopy);
    for (const copies of [2, 4]) {
      await world.sql(`INSERT INTO source_interface_report VALUES ${call}, ${call}`);
      expect(written(await succeeds(tidemark.run({ kind: "tick" })))).toBe(2);
      expect(await world.query("SELECT count(*) FROM target_interface_report")).toEqual([String(copies)]);
    }
    expect(doris.log.filter(({ kind }) => kind === "delete")).toEqual([]);
  });

  async function changed(options = {}) {
    const { doris, world } = await openDoris();
    await world.table("e", { ts: "time", id: "bigint", k: "text" });
    await world.insert("e", ["10:00:10", 1, "a"], ["10:00:20", 2, "b"], ["10:01:10", 3, "c"]);
    const tidemark = await world.tidemark(sync({ columns: ["id", "k"], ...options }));
    await run(tidemark, "10:02");
    await world.sql("UPDATE e SET k = 'B' WHERE id = 2");
    return { doris, world, tidemark };
  }
  const AFTER = ["10:00:10 1 a", "10:00:20 2 B", "10:01:10 3 c"];

  test("a keyed target's statements", async () => {
    const { doris, world, tidemark } = await changed({ keyColumns: ["id"] });
    await run(tidemark, "10:03");
    expect(await world.rows("c", ALL)).toEqual(AFTER);
    await expectSnapshot("sync-keyed", doris.log, ABOUT_THE_COPY);
  });

  test("a target that would merge or round rows is refused", async () => {
    const { world } = await openDoris();
    await world.table("e", { ts: "time", id: "bigint" });
    await world.table("u", { id: "bigint", ts: "time" }, "id");
    await world.sql("CREATE TABLE c (ts DATETIME, id BIGINT) DUPLICATE KEY (ts) DISTRIBUTED BY HASH (ts) BUCKETS 1");
    expect(await failure(await world.tidemark(sync({ columns: ["id"], target: "u" })))).toMatch(
      /keyColumns to \["id"\]/,
    );
    expect(await failure(await world.tidemark(sync({ columns: ["id"] })))).toMatch(
      /"ts" as DATETIME, which would round/,
    );
  });

  test.for([
    ["numeric", "1e-10", /0.0000000001 does not fit the column "v"/],
    ["float8", "'NaN'", /NaN does not fit the column "v"/],
    ["date", "'infinity'", /infinity does not fit the column "v"/],
    ["numeric(50, 2)", "1", /column "v" is numeric\(50,2\), which no type/],
    ["int[]", "'{1}'", /column "v" is integer\[\], which no type/],
  ])("a %s of %s is refused by name", async ([type, value, message]) => {
    const [source, { world }] = [await postgres.open(), await openDoris()];
    await source.sql(`CREATE TABLE e AS SELECT timestamptz '2025-03-10 10:04Z' AS ts, CAST(${value} AS ${type}) AS v`);
    expect(await failure(await between(source, world, syncTo()))).toMatch(message);
    expect((await world.tables()).filter((name) => name.startsWith("scratch"))).toEqual([]);
  });

  test.for([false, true])("a load whose reply is lost doubles no row (Stream Load: %s)", async (http) => {
    const [source, { doris, world }] = [await postgres.open(), await openDoris({ http, password: "p@ss" })];
    await source.table("e", { ts: "time", id: "numeric(38, 0)", k: "text" });
    await source.insert(
      "e",
      ["10:00:10.000001", 10n ** 38n - 1n, "a\t\\😀"],
      ["10:00:20", 2, null],
      ["10:00:20", 2, null],
      ["10:00:30", 3, ""],
    );
    const met = doris.once(/^INSERT INTO \S*scratch_/, { cut: "reply" });
    await run(await between(source, world, syncTo()), "10:01");
    await met;
    expect(await world.rows("c", ALL)).toEqual(await source.rows("e", ALL));
    expect(doris.streamLoad.loads.length > 0).toBe(http);
    if (!http) await expectSnapshot("transfer", doris.log, ABOUT_THE_COPY);
  });

  test("rewriting some buckets of a span from another database doubles no row of the others", async () => {
    const [source, { world }] = [await postgres.open(), await openDoris()];
    await source.table("e");
    await source.insert("e", "10:00:10=1", "10:01:10=2", "10:02:10=3", "10:03:10=4");
    const tidemark = await between(source, world, syncTo());
    await run(tidemark, "10:04");
    await source.sql("UPDATE e SET v = -v WHERE v IN (2, 4)");
    await source.insert("e", "10:04:10=5");
    await run(tidemark, "10:05");
    expect(await world.rows("c", "ts, v")).toEqual(await source.rows("e", "ts, v"));
  });

  test("a Doris source that is cut off leaves the span as it was", async () => {
    const [{ doris, world }, copy] = [await openDoris(), await postgres.open()];
    await world.table("e");
    await world.insert("e", "10:00:10=1");
    const tidemark = await between(world, copy, syncTo());
    await run(tidemark, "10:01");
    doris.onStatement(({ sql }) => (sql.endsWith(") computed") ? { cut: "reply" } : undefined));
    expect(await failure(tidemark, "10:02")).toMatch(/at the source: the reply from Doris was lost/);
    expect(await copy.rows("c", "ts, v")).toEqual(["10:00:10 1"]);
  });

  test("a Stream Load that Doris refuses fails the pass, and shows no password", async () => {
    const [source, { doris, world }] = [await postgres.open(), await openDoris({ http: true, password: "hunter2" })];
    await source.table("e");
    await source.insert("e", "10:04:10=1");
    doris.onStatement(({ sql }) =>
      /^INSERT INTO \S*scratch_/.test(sql) ? { fail: "too many filtered data" } : undefined,
    );
    const message = await failure(await between(source, world, syncTo()));
    expect(message).toMatch(/too many filtered data/);
    expect(message).not.toMatch(/hunter2/);
    expect(await world.rows("c", "ts")).toEqual([]);
  });
});
