import { describe, expect, test } from "vitest";
import { gate } from "../doris/double/index.js";
import { mariadbUrl, setUp } from "../doris/harness.js";
import { brief, cli, ROOT, startCli, troubles } from "./harness.js";

const databases = async (rows) => (await rows("SHOW DATABASES")).flat();

describe.skipIf(!mariadbUrl).concurrent("doctor --deep on the Doris double", () => {
  test("finds that each assumption holds, writes only its own database, and shows no password", async (context) => {
    const { doris, rows } = await setUp({ password: "hunter2", tables: [], onEnd: context.onTestFinished });
    const { code, stdout, stderr } = await cli(`${ROOT}test/doctor`, ["doctor", "--deep", "--url", doris.url]);
    expect(stdout).toMatch(/^Tidemark \d.*Doris version.*ok +deep:rollup.*\n0 errors, 0 warnings\n$/s);
    expect([code, stderr, stdout.includes("hunter2")]).toEqual([0, "", false]);
    expect(await databases(rows)).toEqual(["dw"]);
    const writes = doris.log.filter(({ kind }) => !/^(select|explain|set|show|describe)/.test(kind));
    expect(writes.filter(({ sql }) => !/^[A-Z ]+ `tidemark_doctor_/.test(sql))).toEqual([]);
  });

  test("names each assumption that a switch breaks, and tolerates those that may go either way", async (context) => {
    const { doris, open, rows } = await setUp({
      onEnd: context.onTestFinished,
      frontEnds: 2,
      users: { ann: "" },
      ...{ nullKeysAreEqual: false, nullDeleteSignFails: false, constantGroupGivesRow: true },
      ...{ provenEmptyInsertUsesLabel: true, labelErrorNamesTransaction: false, duplicateKeyWinner: "last" },
    });
    const connection = { url: doris.url.replace("root", "ann"), hosts: [doris.frontEnds[1].host] };
    const { findings } = await (await open([], connection)).doctor({ deep: true });
    expect(brief(findings.filter(({ severity }) => severity !== "ok"))).toEqual([
      "error deep:transaction",
      "warning deep:null-sign",
      "error deep:null-keys",
      "warning deep:constant-group",
      "error deep:rollup",
    ]);
    expect(findings.find(({ check }) => check === "deep:empty-load").message).toContain("its label is spent");
    expect(await databases(rows)).toEqual(["dw"]);
  });

  test("gives one finding when no table can be made, and cleans up", async (context) => {
    const { open, rows } = await setUp({ backends: 1, tables: [], onEnd: context.onTestFinished });
    expect(await troubles(await open([], { replicas: 3 }), { deep: true })).toMatchObject([
      { check: "deep:scratch", remedy: expect.stringContaining('"replicas"') },
    ]);
    expect(await databases(rows)).toEqual(["dw"]);
  });

  test("cleans up when it is interrupted", async (context) => {
    const { doris, rows } = await setUp({ tables: [], onEnd: context.onTestFinished });
    const held = gate();
    void doris.once({ kind: "insert" }, { hold: { start: held } });
    const { child, ended } = startCli(`${ROOT}test/doctor`, ["doctor", "--deep", "--url", doris.url]);
    await held.reached;
    child.stderr.once("readable", held.release);
    child.kill("SIGINT");
    expect(await ended).toMatchObject({ code: 1, stdout: expect.stringContaining("it was stopped here") });
    expect(await databases(rows)).toEqual(["dw"]);
  });

  test("says how to drop a scratch database that it could not, then and later", async (context) => {
    const { doris, open, rows } = await setUp({ backends: 1, tables: [], onEnd: context.onTestFinished });
    void doris.once({ kind: "drop database" }, { fail: "Access denied" });
    const tidemark = await open([], { replicas: 3 });
    expect(brief(await troubles(tidemark, { deep: true }))).toEqual(["error deep:scratch", "warning deep:clean-up"]);
    await rows((await troubles(tidemark))[0].remedy.replace("Run: ", ""));
    expect(await databases(rows)).toEqual(["dw"]);
  });
});
