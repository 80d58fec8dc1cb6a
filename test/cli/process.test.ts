import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, readdirSync } from "node:fs";
import { describe, expect, onTestFinished, test } from "vitest";
import { scrape } from "../observe/harness.js";
import { CLI, cli, execute, jobFile, project } from "../support/cli.js";
import { postgres } from "../support/databases.js";

const SOON = { timeout: 90_000, interval: 100 };

function inShell(folder, line) {
  return execute("bash", ["-c", `tidemark() { "${process.execPath}" "${CLI}" "$@"; }; ${line}`], folder);
}

test.each(["tidemark.config.mjs", "tidemark.config.js", "tidemark.config.mts", ".tidemark/pgdata/PG_VERSION"])(
  "init is refused beside %s, and writes nothing",
  async (file) => {
    const folder = project({ [file]: "" });
    const [name] = file.split("/");
    expect(await cli(folder, ["init"])).toMatchObject({ code: 2, stderr: expect.stringContaining(`${name} already`) });
    expect(readdirSync(folder)).toEqual([name]);
  },
);

describe.skipIf(!postgres.available || !existsSync("/dev/full"))("output that cannot be written", () => {
  const LONG = `sql --json "SELECT repeat('x', 1000000)"`;

  test.each([
    ["a full disk", "tidemark status --json URL > /dev/full", "ENOSPC"],
    ["a full disk, under --help", "tidemark --help > /dev/full", "ENOSPC"],
    ["a file that stops growing half way", `ulimit -f 100; tidemark ${LONG} URL > out.json`, "EFBIG"],
  ])("fails the command: %s", async (_, line, cause) => {
    const { url } = await postgres.open();
    const result = await inShell(project({ "jobs/e.ts": jobFile() }), line.replace("URL", `--url ${url}`));
    expect(result).toMatchObject({ code: 1, stderr: expect.stringContaining(`cannot write the output: ${cause}`) });
  });

  test("is no failure when its reader has left", async () => {
    const { url } = await postgres.open();
    const result = await inShell(project(), `set -o pipefail; tidemark ${LONG} --url ${url} | head -c 1`);
    expect(result).toEqual({ code: 0, stdout: "{", stderr: "" });
  });
});

describe.skipIf(!postgres.available)("a daemon whose stderr", () => {
  /** It starts by logging 3 MB, about jobs that are badly defined. */
  async function startNoisy() {
    const world = await postgres.open();
    await world.table("e");
    const folder = project({
      "jobs/e.ts": jobFile("e", 'schedule: "* * * * * *", sweeps: false'),
      "jobs/bad.ts": `import { defineRollup } from "tidemark";
        export default Array.from({ length: 30 }, (_, i) => defineRollup({ name: "bad" + i, ["x".repeat(50000)]: 1 }));`,
    });
    const daemon = spawn(process.execPath, [CLI, "start", "--json", "--listen", "0", "--url", world.url], {
      cwd: folder,
    });
    onTestFinished(() => void daemon.kill("SIGKILL"));
    let stdout = "";
    daemon.stdout.on("data", (text) => (stdout += text));
    await expect.poll(() => stdout.endsWith("\n}\n"), SOON).toBe(true);
    const { url } = JSON.parse(stdout);
    const ticks = async () => (await scrape(url))["runs_total e tick success"] ?? 0;
    const dropped = async () =>
      Number(/^tidemark_log_lines_dropped_total (\d+)/m.exec(await (await fetch(`${url}/metrics`)).text())[1]);
    return { daemon, ticks, dropped };
  }

  test("nobody reads goes on, counts the lines that it drops, and stops on SIGTERM", async () => {
    const { daemon, ticks, dropped } = await startNoisy();
    await expect.poll(ticks, SOON).toBeGreaterThan(1);
    expect(await dropped()).toBeGreaterThan(10);
    daemon.kill("SIGTERM");
    expect(await once(daemon, "exit")).toEqual([0, null]);
  });

  test("is read again says how many lines are missing, and logs whole lines", async () => {
    const { daemon, dropped } = await startNoisy();
    let log = "";
    daemon.stderr.on("data", (text) => (log += text));
    await expect.poll(() => /"dropped":\d+.*\n/.test(log), SOON).toBe(true);
    const entries = log
      .split("\n")
      .slice(0, -1)
      .map((line) => JSON.parse(line));
    expect(entries.find((entry) => entry.dropped).dropped).toBe(await dropped());
  });

  test("is closed goes on", async () => {
    const { daemon, ticks } = await startNoisy();
    daemon.stderr.destroy();
    const before = await ticks();
    await expect.poll(ticks, SOON).toBeGreaterThan(before + 1);
  });
});
