import { describe, expect, test } from "vitest";
import { ADOPTED, at, expectSuccess, job, mariadbUrl, running } from "../doris/harness.js";

const now = at("10:02");
const STRANGER = [["2025-03-10 10:00:00", "mine", "70", "70"]];

describe.skipIf(!mariadbUrl)("a Doris target's identity", () => {
  async function started(options = {}) {
    const scene = await running(options);
    const replace = async (name = "totals") => {
      await scene.rows(`DROP TABLE ${name}; ${ADOPTED.replace("totals", name)}`);
      await scene.rows(`INSERT INTO ${name} VALUES ('2025-03-10 10:00:00', 'mine', 70, 70)`);
    };
    const runAnew = async (definition = job(), time = now) => (await scene.open(definition)).run({ now: time });
    const applyAnew = async (definition, adopt = false) => (await scene.open(definition)).apply({ now, adopt });
    const expectRefused = async (definition = job(), name = "totals") => {
      expect((await applyAnew(definition)).errors[0].error).toContain(`"${name}" has rows that this job did not write`);
      expect(await scene.rows(`SELECT * FROM ${name}`)).toEqual(STRANGER);
    };
    return { ...scene, replace, runAnew, applyAnew, expectRefused };
  }

  test("survives TRUNCATE, and a table with rows in its place is refused until it is adopted", async () => {
    const { rows, replace, runAnew, applyAnew, expectRefused, expectEqualToSource } = await started();
    await rows("TRUNCATE TABLE totals");
    expectSuccess(await runAnew());
    await replace();
    expect((await runAnew(job(), at("10:03"))).passes[0].error).toContain("--adopt");
    await expectRefused();
    const [{ savedIn }] = (await applyAnew(job(), true)).jobs[0].adoptions;
    expect(await rows(`SELECT * FROM ${savedIn}`)).toEqual(STRANGER);
    expectSuccess(await runAnew(job(), at("10:04")));
    await expectEqualToSource();
  });

  test("is recorded when progress has none, as after format 1", async () => {
    const { engine, replace, runAnew, expectRefused } = await started();
    const toFormat1 = (progress) => Object.assign(progress, { tables: undefined, tableIds: undefined });
    await engine().target.state.amend("totals", toFormat1, 0);
    expectSuccess(await runAnew());
    await replace();
    await expectRefused();
  });

  test("is checked for a dropped level that is added again", async () => {
    const definition = job({ levels: { "1h": "hours" } });
    const { replace, applyAnew, expectRefused } = await started({ definition });
    expect((await applyAnew(job())).errors).toBeUndefined();
    await replace("hours");
    await expectRefused(definition, "hours");
  });

  test("follows swaps, also one that was cut short before its save", async () => {
    const { doris, replace, runAnew, applyAnew, expectRefused, expectEqualToSource } = await started();
    const hourly = job({ grain: "1h" });
    void doris.once(/REPLACE WITH TABLE/, { fail: "exceed limit usage", failAt: "reply" });
    const { errors, jobs } = await applyAnew(hourly);
    expect(errors?.[0].error ?? jobs[0].passes[0].error).toContain("exceed limit usage");
    expect(doris.log.filter(({ error }) => error?.includes("exceed limit usage"))).toHaveLength(1);
    expectSuccess(await runAnew(hourly, at("10:03")));
    await expectEqualToSource("totals", "hour");
    expect((await applyAnew(job())).errors).toBeUndefined();
    expectSuccess(await runAnew(job(), at("11:05")));
    await expectEqualToSource();
    await replace();
    await expectRefused();
  });
});
