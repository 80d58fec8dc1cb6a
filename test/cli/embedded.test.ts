import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { CLI, cli, project } from "../support/cli.js";
import { OPTIMIZE_LESS_WASM } from "../support/v8.js";
import { commandsOf } from "./pages.js";

test("the README's starter project runs, stops cleanly, shares its database with a daemon, and survives that daemon's death", async () => {
  const folder = project();
  const tidemark = (...args) => cli(folder, args);
  const total = async () =>
    JSON.parse((await tidemark("sql", "--json", "SELECT sum(requests) AS n FROM requests_1h")).stdout).rows?.[0].n;
  const commands = commandsOf("README.md");
  const start = commands.pop();
  for (const args of commands) expect({ args, ...(await tidemark(...args)) }).toMatchObject({ args, code: 0 });
  expect(readFileSync(join(folder, ".tidemark/.gitignore"), "utf8")).toBe("*\n");
  expect(await tidemark("init")).toMatchObject({ code: 2, stderr: expect.stringContaining("already exists") });
  const config = join(folder, "tidemark.config.ts");
  writeFileSync(config, readFileSync(config, "utf8").replace("jobs:", "metrics: { listen: false }, jobs:"));

  async function started() {
    const daemon = spawn(process.execPath, [OPTIMIZE_LESS_WASM, CLI, ...start], {
      cwd: folder,
      env: { ...process.env, TIDEMARK_URL: "" },
    });
    onTestFinished(() => void daemon.kill("SIGKILL"));
    let log = "";
    daemon.stderr.on("data", (text) => (log += text));
    await vi.waitFor(() => expect(log).toContain('"started 1 job"'), 90_000);
    return daemon;
  }
  const first = await started();
  first.kill("SIGTERM");
  expect(await once(first, "exit")).toEqual([0, null]);

  const daemon = await started();
  expect(await total()).toBe("10800");
  expect(
    (await tidemark("sql", "INSERT INTO requests VALUES (now() - interval '2 hours', $1, 200, 1)", "--param", "/"))
      .code,
  ).toBe(0);
  expect((await tidemark("rerun", "requests", "--from", "-3h", "--to", "now")).code).toBe(0);

  daemon.kill("SIGKILL");
  await once(daemon, "exit");
  expect(await total()).toBe("10801");
});
