import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import { join } from "node:path";
import { createTidemark } from "tidemark";
import { expect, onTestFinished, test, vi } from "vitest";
import { openDatabase, POSTGRES_VERSION } from "../../src/engines/embedded/open.js";
import { CLI, project } from "../support/cli.js";
import { OPTIMIZE_LESS_WASM } from "../support/v8.js";

const modeOf = (...path) => fs.statSync(join(...path)).mode & 0o777;

async function ask(folder, statement) {
  const tidemark = await createTidemark({ connections: { default: `embedded:${folder}` }, jobs: [] });
  return (await tidemark.sql(statement).finally(() => tidemark.close())).rows;
}

test("a folder survives kill -9 while it is created, and is its owner's alone and ignored by git", async () => {
  const root = project({ "notes.txt": "" });
  const folder = join(root, "db");
  const untracked = () => String(execFileSync("git", ["ls-files", "--others", "--exclude-standard"], { cwd: root }));
  execFileSync("git", ["init", "--quiet"], { cwd: root });
  const child = spawn(process.execPath, [OPTIMIZE_LESS_WASM, CLI, "sql", "--url", `embedded:${folder}`, "SELECT 1"]);
  onTestFinished(() => void child.kill("SIGKILL"));
  const hasVersion = () => ["pgdata", "pgdata.new"].some((name) => fs.existsSync(join(folder, name, "PG_VERSION")));
  await expect.poll(hasVersion, { timeout: 100_000, interval: 2 }).toBe(true);
  child.kill("SIGKILL");
  await once(child, "exit");
  expect([modeOf(folder), untracked()]).toEqual([0o700, "notes.txt\n"]);

  // The lock that it left is dated as if the host's clock had since stepped back an hour.
  const later = new Date(Date.now() + 3_600_000);
  fs.utimesSync(join(folder, "lock"), later, later);
  await ask(folder, "CREATE TABLE kept AS SELECT current_setting('server_version_num')::int / 10000 AS version");

  // As the first release left it.
  for (const path of [folder, join(folder, "pgdata")]) {
    fs.chmodSync(path, 0o755);
    fs.rmSync(join(path, ".gitignore"));
  }
  expect(await ask(folder, "TABLE kept")).toEqual([{ version: POSTGRES_VERSION }]);
  expect([modeOf(folder), untracked()]).toEqual([0o700, "notes.txt\n"]);

  // In a folder of the user's own files, only the data is closed and ignored.
  fs.renameSync(join(folder, "pgdata"), join(root, "pgdata"));
  for (const path of [root, join(root, "pgdata")]) fs.chmodSync(path, 0o755);
  await ask(root, "TABLE kept");
  expect([modeOf(root), modeOf(root, "pgdata"), untracked()]).toEqual([0o755, 0o700, "notes.txt\nsocket-path\n"]);
});

test("a commit is flushed to disk before it returns", async () => {
  const dataDir = join(project(), "pgdata");
  const database = await openDatabase(dataDir);
  await database.exec("CREATE TABLE t (n int)");
  const flushed = [];
  const fsync = fs.fsyncSync;
  const spy = vi.spyOn(fs, "fsyncSync").mockImplementation((descriptor) => {
    flushed.push(fs.fstatSync(descriptor).ino);
    fsync(descriptor);
  });
  onTestFinished(() => spy.mockRestore());
  await database.exec("INSERT INTO t VALUES (1)");
  const afterCommit = [...flushed];
  const { rows } = await database.query<any>(
    "SELECT 'pg_wal/' || pg_walfile_name(pg_current_wal_lsn()) AS log, pg_relation_filepath('t') AS heap",
  );
  await database.close();
  expect(afterCommit).toContain(fs.statSync(join(dataDir, rows[0].log)).ino);
  expect(flushed).toContain(fs.statSync(join(dataDir, rows[0].heap)).ino);
});

test.each([
  [
    { "pgdata/PG_VERSION": "16\n" },
    `written by PostgreSQL 16, and this release of Tidemark embeds PostgreSQL ${POSTGRES_VERSION}`,
  ],
  [{ "pgdata/base/1/1259": "rows" }, "damaged, or was never fully created"],
])("a folder with %j is refused by its cause, and left as it is", async (files, cause) => {
  const folder = project(files);
  const list = () => fs.readdirSync(join(folder, "pgdata"), { recursive: true });
  const before = list();
  await expect(ask(folder, "SELECT 1")).rejects.toMatchObject({
    message: expect.stringContaining(cause),
    hint: expect.stringMatching(/^(Open it with|Restore it)/),
  });
  expect(list()).toEqual(before);
});
