import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { freePort } from "../servers/process.js";
import { CLI, cli, jobFile, project, ROOT } from "../support/cli.js";
import { postgres } from "../support/databases.js";
import { at } from "../support/world.js";

describe.skipIf(!postgres.available)("on PostgreSQL", () => {
  async function setUp(files = { "jobs/e.ts": jobFile() }) {
    const db = await postgres.open();
    await db.table("e");
    await db.insert("e", "08:00=1", "08:00:30=2");
    const folder = project(files);
    return { db, folder, tidemark: (...args) => cli(folder, args, { TIDEMARK_URL: db.url }) };
  }

  test("a job goes from plan to repair, with JSON on stdout and an exit code for each outcome", async () => {
    const { db, tidemark } = await setUp();
    expect(await tidemark("plan")).toMatchObject({
      code: 0,
      stdout: expect.stringMatching(/CREATE TABLE.*tick of e_1m.*GROUP BY/s),
    });
    expect(await db.tables()).toEqual(["e"]);
    const ran = await tidemark("run", "--json", "--now", "2025-03-10 10:00");
    expect(JSON.parse(ran.stdout).passes).toMatchObject([
      {
        job: "e",
        kind: "tick",
        outcome: "success",
        from: at("09:55"),
        to: at("10:01"),
        rowsWritten: 0,
        durationMs: expect.any(Number),
      },
      { kind: "backfill", rowsWritten: 1 },
    ]);
    await db.insert("e", "08:00:40=4");
    expect(await tidemark("verify", "--show", "5")).toMatchObject({
      code: 3,
      stdout: expect.stringMatching(/n=2 +n=3.*--repair/s),
    });
    expect(await tidemark("rerun", "E", "--from", "2025-03-10", "--to", "-2h")).toMatchObject({
      code: 0,
      stdout: expect.stringMatching(/rerun +success/),
    });
    const verified = await tidemark("--json", "verify", "e");
    expect(verified.code).toBe(0);
    expect(JSON.parse(verified.stdout)).toMatchObject({
      levels: [{ job: "e", target: "e_1m", compared: 1, missing: 0, extra: 0, different: 0, spans: [] }],
    });
    expect(await tidemark("verify", "--from", "2020-01-01", "--to", "2020-01-02")).toMatchObject({
      code: 1,
      stdout: expect.stringContaining("e: no rows were compared."),
    });
    await db.sql("UPDATE e_1m SET n = 1");
    expect((await tidemark("verify", "--repair")).stdout).toMatch(/e: 1 row of e_1m differed before the repair\.\n$/);
    await db.sql("ALTER TABLE e_1m ADD CHECK (n < 4)");
    await db.insert("e", "08:00:50=8");
    expect(await tidemark("verify", "--repair")).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/^error: e: .*check constraint/),
    });
    expect((await tidemark("status")).stdout).toMatch(/rerun +failure.*check constraint/s);
  });

  test("a hold exits 1, and 3 in verify, until the command that it prints is run", async () => {
    const { db, tidemark } = await setUp();
    await db.insert("e", "03-01 09:00=0");
    await tidemark("run");
    await db.sql("DELETE FROM e WHERE v = 0");
    const { code, stderr } = await tidemark("run", "--kind", "tick");
    const [, command] = /"tidemark (rerun [^"]+)"/.exec(stderr);
    expect(code).toBe(1);
    expect(await tidemark("verify")).toMatchObject({ code: 3, stdout: expect.stringContaining(command) });
    expect((await tidemark("status")).stdout).toContain(command);
    for (const flags of [["--dry-run"], []]) {
      expect(await db.rows("e_1m", "n")).toEqual(["1", "2"]);
      expect(await tidemark(...command.split(" "), ...flags)).toMatchObject({
        code: 0,
        stdout: expect.stringMatching(/rows before +rows after.*\ne_1m .* 1 +0 +1 +0\n/),
      });
    }
    expect(await db.rows("e_1m", "n")).toEqual(["2"]);
    for (const flags of [[], ["--json"]]) {
      const { stdout } = await tidemark("status", ...flags);
      expect(stdout).toContain("the source has lost rows");
      expect(stdout).not.toContain("--force");
    }
  });

  test("broken jobs exit 2 with the culprit and a remedy, and the others run", async () => {
    const { db, tidemark } = await setUp({
      "jobs/good.ts": `\uFEFF${jobFile("good").replaceAll("\n", "\r\n")}`,
      "jobs/more/typo.ts": jobFile("typo", 'lookbak: "5m"'),
      "jobs/syntax.ts": "\nexport default {{",
      "jobs/throws.ts": 'import { cuont } from "tidemark";\n\nexport default cuont();',
      "jobs/nothing.ts": "export const x = 1;",
      "jobs/table.ts": jobFile("table").replace('= "e"', '= "nope"'),
      "jobs/_shared.ts": "throw new Error('not a job file');",
    });
    const { code, stderr } = await tidemark("run");
    expect(code).toBe(2);
    expect(stderr.trim().split("\n").sort()).toEqual([
      expect.stringMatching(/^error: jobs\/nothing\.ts: this is not a job\. Export/),
      expect.stringMatching(/^error: jobs\/syntax\.ts: cannot be loaded \(line 2\)/),
      expect.stringMatching(/^error: jobs\/throws\.ts: cannot be loaded \(line 3\).*cuont/),
      expect.stringMatching(/^error: table: the source table "nope" does not exist/),
      'error: typo: in jobs/more/typo.ts: unknown field "lookbak". Did you mean "lookback"?',
    ]);
    expect((await db.tables()).filter((name) => name.endsWith("_1m"))).toEqual(["good_1m"]);
  });

  test("a config elsewhere names the connections and the jobs", async () => {
    const config = `import { defineConfig } from "tidemark";
      export default defineConfig({ connections: { billing: process.env.BILLING }, jobs: "rollups" });`;
    const { db, folder } = await setUp({
      "etc/c.ts": `\uFEFF${config.replaceAll("\n", "\r\n")}`,
      "etc/rollups/e.ts": jobFile().replace("{ table,", '{ connection: "billing", table,'),
    });
    expect(await cli(folder, ["run", "--config", "etc/c.ts"])).toMatchObject({
      code: 2,
      stderr: expect.stringContaining('"billing" has no URL'),
    });
    expect((await cli(folder, ["run", "--config", "etc/c.ts"], { BILLING: db.url })).code).toBe(0);
    expect(await db.rows("e_1m", "n")).toEqual(["2"]);
  });

  test("text from the database cannot drive the terminal", async () => {
    const { tidemark } = await setUp({});
    const { stdout } = await tidemark("sql", "SELECT E'\\x1b[2Ja\\nb' AS x, NULL AS y, 9007199254740993 AS x;");
    expect(stdout).toMatch(/\\u001b\[2Ja\\nb +NULL +9007199254740993/);
  });

  test("a bad statement is not blamed on a job", async () => {
    const { tidemark } = await setUp({});
    expect(await tidemark("sql", "SELEC")).toMatchObject({
      code: 2,
      stderr: 'error: syntax error at or near "SELEC". Check the statement.\n',
    });
  });

  test("start runs on schedule, and stops cleanly on SIGTERM", async () => {
    const config = `export default { metrics: { listen: "127.0.0.1:${await freePort()}" } };`;
    const { db, folder } = await setUp({
      "jobs/e.ts": jobFile("e", 'schedule: "* * * * * *"'),
      "tidemark.config.ts": config,
    });
    const daemon = spawn(process.execPath, [CLI, "start", "--url", db.url], { cwd: folder, stdio: "ignore" });
    onTestFinished(() => void daemon.kill("SIGKILL"));
    const counts = (n) =>
      vi.waitFor(async () => expect(await db.query("SELECT sum(n) FROM e_1m")).toEqual([n]), 60_000);
    await counts("2");
    await db.sql("INSERT INTO e VALUES (now(), 1)");
    await counts("3");
    daemon.kill("SIGTERM");
    expect(await once(daemon, "exit")).toEqual([0, null]);
  });
});

test.for(["postgres", "doris"])("an unreachable %s exits 1 and names the host, never the password", async (scheme) => {
  const address = `127.0.0.1:${await freePort()}`;
  const { code, stdout, stderr } = await cli(project({ "jobs/e.ts": jobFile() }), [
    "run",
    "--url",
    `${scheme}://me:s3cret@${address}/db`,
  ]);
  expect(code).toBe(1);
  expect(stderr).toContain(address);
  expect(stdout + stderr).not.toMatch(/s3cret|\n +at /);
});

test.for([
  [["run"], /"default" has no URL.*TIDEMARK_URL/],
  [["run", "--url", "postgres://me:s3cret/x@127.0.0.1/db"], /cannot be read.*Percent-encode/],
  [["run", "--url", "oracle://me:s3cret@127.0.0.1/db"], /no known kind/],
  [["run", "postgres://me:s3cret@127.0.0.1/db"], /there is no job/],
  [["run", "--uri=postgres://me:s3cret@127.0.0.1/db"], /unknown option/],
  [["run", "--kind", "weekly"], /--kind: .*hourly/],
  [["run", "--max-duration", "5", "--now", "soon"], /^error: --now: "soon".* --max-duration: "5" is not a duration/],
  [["run", "--jobs", "nowhere"], /no job file or folder "nowhere"/],
  [["rerun", "e", "--from", "03/10/2025", "--to", "now"], /day or the month first/],
  [["rerun", "e", "--from", "-2h"], /--to/],
])("%j exits 2", async ([args, message]) => {
  const { code, stdout, stderr } = await cli(project({ "jobs/e.ts": jobFile() }), args);
  expect({ code, stderr }).toEqual({ code: 2, stderr: expect.stringMatching(message) });
  expect(stdout + stderr).not.toMatch(/s3cret|\n +at /);
});

test("import writes a job file that loads, and prints the cut-over steps", async () => {
  const folder = project();
  const { code, stdout } = await cli(folder, ["import", join(ROOT, "test/import/minute-counts.sql")]);
  expect({ code, stdout }).toEqual({
    code: 0,
    stdout: expect.stringMatching(/^Wrote jobs.minute_counts\.ts.*To cut over.*PAUSE JOB/s),
  });
  expect(readFileSync(join(folder, "jobs/minute_counts.ts"), "utf8")).toContain("biz_count: count()");
});
