import { describe, expect, inject, onTestFinished, test } from "vitest";
import { connectDoris, gate, startDoris } from "./double/index.js";

const mariadbUrl = inject("mariadbUrl");

const BY_DAY = "AUTO PARTITION BY RANGE (date_trunc(at, 'day')) () DISTRIBUTED BY HASH (at) BUCKETS 1";
const TABLES = `
  CREATE TABLE events (at DATETIME(3) NOT NULL, app VARCHAR(6) NULL, n BIGINT NULL) DUPLICATE KEY (at) ${BY_DAY};
  CREATE TABLE totals (at DATETIME NOT NULL, app VARCHAR(6) NULL, n BIGINT NOT NULL, epoch BIGINT NOT NULL)
  UNIQUE KEY (at, app) ${BY_DAY} PROPERTIES ("function_column.sequence_col" = "epoch");
  INSERT INTO events VALUES ('2026-03-01 12:00:01.5', 'a', 1), ('2026-03-01 12:00:59.999', 'a', 2),
    ('2026-03-01 12:00:30', NULL, 4), ('2026-03-02 00:00:00', 'A', 8), ('2026-03-02 00:00:00', 'a ', 16)`;

const replace = (epoch) => `
  INSERT INTO dw.totals WITH LABEL run_${epoch} (at, app, n, epoch, __DORIS_DELETE_SIGN__)
  SELECT k0, k1, coalesce(max(m0), 0), ${epoch}, min(gone) FROM (
    SELECT date_trunc(at, 'minute') AS k0, app AS k1, sum(n) AS m0, 0 AS gone FROM dw.events
    WHERE at >= '2026-03-01 00:00:00' AND at < '2026-03-02 00:00:00' GROUP BY date_trunc(at, 'minute'), app
    UNION ALL SELECT at, app, CAST(NULL AS BIGINT), 1 FROM dw.totals
  ) u GROUP BY k0, k1`;

async function client(url) {
  const connection = await connectDoris(url);
  connection.on("error", () => {});
  onTestFinished(() => connection.destroy());
  const run = async (sql) => (await connection.query(sql))[0];
  const rows = async (sql) => (await connection.query({ sql, rowsAsArray: true }))[0];
  return {
    connection,
    run,
    rows,
    totals: async () => (await rows("SELECT n FROM totals ORDER BY n")).flat().map(Number),
    status: async (label) => (await run(`SHOW TRANSACTION FROM dw WHERE label = '${label}'`))[0].TransactionStatus,
  };
}

async function setUp(options = {}) {
  const doris = await startDoris({ mariadbUrl, ...options });
  onTestFinished(doris.stop);
  const first = await client(doris.url);
  await first.run(TABLES);
  return { doris, ...first, another: () => client(doris.url) };
}

describe.skipIf(!mariadbUrl)("the Doris double", () => {
  test("checks passwords, and keeps each double's databases private", async () => {
    const [a, b] = await Promise.all([setUp({ password: "p@ss" }), setUp()]);
    await expect(connectDoris(a.doris.url.replace("p%40ss", "no"))).rejects.toMatchObject({ errno: 1045 });
    await a.run("CREATE DATABASE tidemark");
    await a.connection.ping();
    expect(await a.rows("SHOW DATABASES")).toEqual([["dw"], ["tidemark"]]);
    expect(await b.rows("SHOW DATABASES")).toEqual([["dw"]]);
  });

  test("refuses what it does not know and what Doris forbids", async () => {
    const { run, connection } = await setUp();
    const table = (rest) => `CREATE TABLE t (k INT, v STRING) ${rest}`;
    for (const [sql, message] of [
      ["SELECT group_concat(app) FROM events", "function group_concat"],
      ["SELECT CAST(1 AS SIGNED)", "type SIGNED"],
      ["SELECT * FROM events FOR UPDATE", "mismatched input 'FOR'"],
      ["SELECT app, count(*) FROM events", "not in aggregate's output"],
      ["SELECT 1 FROM EVENTS", "does not exist in database"],
      ["SELECT nope FROM events", "Unknown column 'nope'"],
      ["SELECT 1 FROM events WHERE at < '2026-02-30'", "is invalid"],
      ["INSERT INTO totals WITH LABEL 'x' SELECT 1", "mismatched input"],
      ["INSERT INTO totals (at, n) VALUES ('2026-03-01', 1)", "need to specify the sequence column"],
      ["INSERT INTO totals VALUES ('2026-03-01', 'a', NULL, 1)", "unqualified data"],
      ["INSERT INTO events VALUES ('2026-03-01', 'a', 9223372036854775808)", "unqualified data"],
      ["DELETE FROM events WHERE n = 1 OR n = 2", "Where clause only supports"],
      [table("UNIQUE KEY (v) DISTRIBUTED BY HASH (v)"), "ordered prefix"],
      [table("UNIQUE KEY (k, v) DISTRIBUTED BY HASH (k)"), "should not be used in key"],
      [table("UNIQUE KEY (k) DISTRIBUTED BY HASH (k) PROPERTIES ('a' = 'b')"), "Unknown properties"],
    ]) {
      const error = await run(sql).catch((thrown) => thrown);
      expect([error.errno, error.message], sql).toEqual([1105, expect.stringContaining(message)]);
    }
    await expect(run("SET nope = 1")).rejects.toMatchObject({ errno: 1193 });
    await expect(connection.execute("SELECT 1")).rejects.toMatchObject({ errno: 1047 });
  });

  test("evaluates expressions with Doris's types", async () => {
    const { run, rows } = await setUp();
    await run("SET time_zone = 'Asia/Kolkata'");
    for (const [expression, value] of [
      ["date_trunc(at, 'week')", "2026-02-23 00:00:00.000"],
      ["date_trunc(CAST(at AS DATE), 'quarter')", "2026-01-01"],
      ["minute_floor(at, 7, '2027-01-01 00:00:00')", "2026-03-01 11:58:00.000"],
      ["seconds_diff(days_add(at, 1), at - INTERVAL 1 MINUTE)", "86460"],
      ["convert_tz(at, 'UTC', 'America/New_York')", "2026-03-01 07:00:01.500"],
      ["CAST(at AS DATETIME)", "2026-03-01 12:00:02"],
      ["unix_timestamp(at)", "1772346601.500"],
      ["from_unixtime(n * 1999 DIV 1000)", "1970-01-01 05:30:01"],
      ["CAST(n + 127 AS TINYINT)", null],
      ["CAST(n * 100 AS DECIMAL(4, 2))", null],
      ["CAST(app AS INT)", null],
      ["CAST(concat(n, '2') AS INT)", 12],
      ["n + 9223372036854775807", "-9223372036854775808"],
      ["app = 'a ' OR lower(app) = 'A' OR 'a' = 'a '", 0],
      ["n / 3", 1 / 3],
      ["CAST(n / 10 AS FLOAT)", 0.1],
      ["round(n * 1.255, 2)", "1.26"],
      ["CASE WHEN app <=> NULL THEN 0 ELSE greatest(N, 2.5) END", "2.5"],
      ["length(concat(upper(app), '中', 'it''s\\n'))", 9],
    ]) {
      expect(await rows(`SELECT ${expression} FROM events WHERE n = 1`), expression).toEqual([[value]]);
    }
  });

  test("wraps a sum of BIGINT unless it is widened, and compares text by bytes", async () => {
    const { run, rows } = await setUp();
    await run("INSERT INTO events VALUES ('2026-03-01', 'b', 9223372036854775807)");
    expect(await rows("SELECT sum(n), sum(CAST(n AS LARGEINT)), count(DISTINCT app), avg(1.5) FROM events")).toEqual([
      ["-9223372036854775778", "9223372036854775838", "4", "1.5000"],
    ]);
  });

  test("runs CTEs, joins, HAVING, windows and views", async () => {
    const { run, rows } = await setUp();
    await run(`CREATE VIEW days AS SELECT date_trunc(at, 'day') AS day, sum(n) AS total FROM events
               GROUP BY 1 HAVING total > 1 AND date_trunc(at, 'day') > '2026-01-01'`);
    expect(
      await rows(`
        WITH d AS (SELECT * FROM days)
        SELECT total, count(e.n), sum(total) OVER (ORDER BY day), row_number() OVER (ORDER BY count(e.n) DESC)
        FROM d LEFT JOIN events e ON e.at = d.day WHERE total IN (SELECT total FROM d) GROUP BY day, total ORDER BY 1`),
    ).toEqual([
      ["7", "0", "7", "2"],
      ["24", "2", "31", "1"],
    ]);
  });

  test("stores and merges bitmaps", async () => {
    const { run, rows } = await setUp();
    const values = Array.from({ length: 6000 }, (_, i) => `('2026-03-0${3 + (i % 3)}', 'b', ${i % 4000})`);
    await run(`SET disable_streaming_preaggregations = true; INSERT INTO events VALUES ${values.join()};
      CREATE TABLE seen (at DATE NOT NULL, ids BITMAP NOT NULL, names BITMAP NOT NULL) UNIQUE KEY (at) ${BY_DAY};
      INSERT INTO seen SELECT /*+ SET_VAR(disable_streaming_preaggregations = true) */
        date(at), bitmap_union(to_bitmap(n)), bitmap_union(bitmap_hash64(concat('u', n)))
      FROM events WHERE app = 'b' GROUP BY 1 UNION ALL SELECT '2026-01-01', bitmap_empty(), bitmap_empty()`);
    expect(
      await rows("SELECT bitmap_union_count(ids), bitmap_union_count(names), min(bitmap_count(ids)) FROM seen"),
    ).toEqual([["4000", "4000", "0"]]);
  });

  test("describes tables and expressions in Doris's spelling", async () => {
    const { run, rows, connection } = await setUp();
    await run("CREATE TABLE copy LIKE totals; ALTER TABLE copy ADD COLUMN amount DECIMAL(12, 4) NULL");
    await run("ALTER TABLE totals REPLACE WITH TABLE copy PROPERTIES ('swap' = 'false')");
    expect(
      await rows(`SELECT column_type, is_nullable, column_key, numeric_scale FROM information_schema.columns
                  WHERE table_schema = 'dw' AND table_name = 'totals' ORDER BY ordinal_position`),
    ).toEqual([
      ["datetime", "NO", "UNI", null],
      ["varchar(6)", "YES", "UNI", null],
      ["bigint(20)", "NO", "", "0"],
      ["bigint(20)", "NO", "", "0"],
      ["decimalv3(12, 4)", "YES", "", "4"],
    ]);
    expect(await rows("SELECT table_name FROM information_schema.tables ORDER BY 1")).toEqual([["events"], ["totals"]]);
    expect((await rows("SHOW CREATE TABLE totals"))[0][1]).toContain('"function_column.sequence_col" = "epoch"');
    const [, fields] = await connection.query("SELECT sum(amount), max(app) FROM totals LIMIT 0");
    expect(fields).toMatchObject([
      { columnType: 246, columnLength: 40, decimals: 4 },
      { columnType: 254, columnLength: 255 },
    ]);
  });

  test("cuts long text silently, unless told not to", async () => {
    const { run, rows } = await setUp({ optionalVariables: ["enable_insert_value_auto_cast"] });
    const insert = "INSERT INTO events VALUES ('2026-03-01', 'a中文字', 0)";
    await run(insert);
    expect(await rows("SELECT app FROM events WHERE n = 0")).toEqual([["a中"]]);
    expect(await rows("SHOW VARIABLES LIKE '%auto\\_cast'")).toEqual([
      ["enable_insert_value_auto_cast", "true", "true"],
    ]);
    await run("SET enable_insert_value_auto_cast = false");
    await expect(run(insert)).rejects.toThrow("unqualified data");
  });

  test("upserts by key, delete sign and sequence, until compaction forgets tombstones", async () => {
    const { doris, run, totals } = await setUp();
    expect((await run(replace(5))).info).toMatch(/^.\{'label':'run_5', 'status':'VISIBLE'/);
    expect(await totals()).toEqual([3, 4]);
    await run(`SET delete_without_partition = true; DELETE FROM events WHERE app = 'a'; ${replace(6)}`);
    const write = (n, epoch) => run(`INSERT INTO totals VALUES ('2026-03-01 12:00:00', 'a', ${n}, ${epoch})`);
    await write(9, 5);
    expect(await totals()).toEqual([4]);
    await doris.compact();
    await write(9, 5);
    await write(10, 5);
    await run("UPDATE totals SET n = n + 1 WHERE app IS NULL");
    expect(await totals()).toEqual([5, 10]);
    expect(doris.loads("dw.totals")).toBe(6);
  });

  test("holds a label until its load aborts or it is evicted", async () => {
    const { doris, run, status } = await setUp();
    void doris.once({ label: "run_1" }, { fail: "No backend available", failAt: "running" });
    await expect(run(replace(1))).rejects.toThrow("errCode = 2, detailMessage = No backend available");
    expect(await status("run_1")).toBe("ABORTED");
    await run(replace(1));
    await expect(run(replace(1))).rejects.toThrow("has already been used");
    doris.evictLabels();
    await expect(status("run_1")).rejects.toThrow("does not exist");
  });

  test.each([false, true])("a proven-empty insert uses its label: %s", async (provenEmptyInsertUsesLabel) => {
    const { run, status } = await setUp({ provenEmptyInsertUsesLabel });
    const insert = (label, where) => run(`INSERT INTO events WITH LABEL ${label} SELECT * FROM events WHERE ${where}`);
    expect((await insert("pruned", "at < '2020-01-01'")).info).toBe("");
    expect(await status("pruned").catch(() => "free")).toBe(provenEmptyInsertUsesLabel ? "VISIBLE" : "free");
    expect((await insert("scanned", "n < 0")).info).toContain("VISIBLE");
  });

  test("versions, prunes, drops and caps partitions", async () => {
    const { run, rows } = await setUp({ maxAutoPartitions: 2 });
    await run("INSERT INTO events VALUES ('2026-03-02 10:00:00', 'b', 1)");
    const before = await run("SHOW PARTITIONS FROM dw.events");
    expect(before.map((partition) => partition.VisibleVersion)).toEqual(["2", "3"]);
    expect(before[0].Range).toContain(
      "keys: [2026-03-01 00:00:00]; ..types: [DATETIMEV2]; keys: [2026-03-02 00:00:00]",
    );
    const explain = async (where) => JSON.stringify(await rows(`EXPLAIN SELECT 1 FROM events WHERE ${where}`));
    expect(await explain("at < '2026-03-02'")).toContain("partitions=1/2 (p20260301000000)");
    expect(await explain("at >= (SELECT max(at) FROM totals)")).toContain("partitions=2/2");
    await expect(run("INSERT INTO events VALUES ('2026-03-03', 'b', 1)")).rejects.toThrow("max_auto_partition_num");
    expect(await rows("ALTER TABLE events DROP PARTITION p20260301000000; SELECT count(*) FROM events")).toEqual([
      ["3"],
    ]);
    const [after] = await run("TRUNCATE TABLE events; SHOW PARTITIONS FROM events");
    expect([after.VisibleVersion, after.PartitionId === before[1].PartitionId]).toEqual(["1", false]);
  });

  test.each([false, true])("a disconnect cancels an insert: %s", async (disconnectCancelsInsert) => {
    const { doris, run, status, totals, another } = await setUp({ disconnectCancelsInsert });
    const running = gate();
    void doris.once({ kind: "insert" }, { cut: "running", hold: { running } });
    await expect((await another()).run(replace(1))).rejects.toMatchObject({ fatal: true });
    await run("INSERT INTO events VALUES ('2026-03-01', 'late', 100)");
    expect(await status("run_1")).toBe(disconnectCancelsInsert ? "ABORTED" : "PREPARE");
    running.release();
    await expect.poll(() => status("run_1")).toBe(disconnectCancelsInsert ? "ABORTED" : "VISIBLE");
    expect(await totals()).toEqual(disconnectCancelsInsert ? [] : [3, 4]);
  });

  test("loses a statement or its reply", async () => {
    const { doris, totals, another } = await setUp();
    for (const [cut, expected] of [
      ["start", []],
      ["reply", [3, 4]],
    ]) {
      void doris.once(/run_1/, { cut });
      await expect((await another()).run(replace(1))).rejects.toMatchObject({ fatal: true });
      expect(await totals()).toEqual(expected);
    }
  });

  test.each([false, true])("delays visibility, reported as an error: %s", async (committedAsError) => {
    const { doris, run, status, totals } = await setUp({ committedAsError });
    const visibleAfter = gate();
    void doris.once({ table: "dw.totals" }, { visibleAfter });
    const reply = await run(replace(1)).catch((error) => error);
    expect(reply.info ?? reply.message).toContain(committedAsError ? "commit successfully" : "'status':'COMMITTED'");
    expect([await status("run_1"), await totals()]).toEqual(["COMMITTED", []]);
    visibleAfter.release();
    await expect.poll(totals).toEqual([3, 4]);
  });

  test("cancels by trace id, by query id and on a timeout", async () => {
    const { doris, run, status, another } = await setUp();
    const victim = await another();
    await victim.run("SET session_context = 'trace_id:abc'; SET insert_timeout = 50");
    const queryId = async () => (await run("SHOW PROCESSLIST")).find((row) => row.Info.includes("run_1")).QueryId;
    for (const [cancel, message] of [
      [() => run("KILL QUERY 'abc'"), "cancel"],
      [async () => run(`KILL QUERY '${await queryId()}'`), "cancel"],
      [() => doris.clock.advance(50_000), "timeout"],
    ]) {
      const running = gate();
      void doris.once({ label: "run_1" }, { hold: { running } });
      await Promise.all([expect(victim.run(replace(1))).rejects.toThrow(message), running.reached.then(cancel)]);
      expect(await status("run_1")).toBe("ABORTED");
    }
    await expect(victim.run("SET query_timeout = 1; SELECT sleep(600)")).rejects.toThrow("timeout");
  });

  test("tells the time in the session's zone, from a clock that moves", async () => {
    const { doris, rows } = await setUp({ timeZone: "Asia/Shanghai" });
    doris.clock.advance(Date.parse("2040-01-01T00:00:00Z") - doris.clock.now());
    expect(await rows("SELECT @@time_zone, date_trunc(now(3), 'hour'), unix_timestamp() DIV 3600")).toEqual([
      ["Asia/Shanghai", "2040-01-01 08:00:00.000", "613608"],
    ]);
    expect((await rows("SET time_zone = '-03:00'; SELECT now()"))[0][0]).toMatch(/^2039-12-31 21:/);
  });

  test("serves one state from front ends that stop and start", async () => {
    const { doris, run, another } = await setUp({ frontEnds: 2 });
    const [first, second] = doris.frontEnds;
    await first.stop();
    await expect(run("SELECT 1")).rejects.toThrow(/closed|lost|ECONNRESET/i);
    await expect(another()).rejects.toMatchObject({ code: "ECONNREFUSED" });
    await (await client(`doris://root@${second.host}/dw`)).run(replace(1));
    expect(doris.log.at(-1)).toMatchObject({ kind: "insert", table: "dw.totals", label: "run_1", frontEnd: 1 });
    await first.start();
    expect(await (await another()).totals()).toEqual([3, 4]);
  });
});
