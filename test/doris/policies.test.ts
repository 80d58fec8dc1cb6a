import { describe, expect, test } from "vitest";
import { withRunner } from "../conformance/doris-access.js";
import { refusal, rollup, run } from "../support/world.js";
import { between, openDoris, syncTo } from "../sync/scene.js";
import { mariadbUrl } from "./harness.js";

describe.skipIf(!mariadbUrl)("on the Doris double", () => {
  test("a release that hides the plan of a table beneath a view gets a GRANT that works as printed", async () => {
    const { world } = await openDoris({ analyzedPlanChecksRights: true });
    const { other, open } = await withRunner(world);
    await world.sql(`CREATE VIEW e AS SELECT ts, v FROM ${other}.e`);
    const tidemark = await open(rollup());
    await world.sql(/GRANT .*;/.exec(await refusal(tidemark))[0]);
    await run(tidemark, "10:00");
  });

  test("a new copy from another connection waits for apply, as status and doctor tell", async () => {
    const [{ world: from }, { world: to }] = [await openDoris(), await openDoris()];
    await from.table("e");
    const tidemark = await between(from, { connection: to.connection }, syncTo());
    const told = /SELECT_PRIV on dw\.\* can read .* on another connection/;
    expect(await refusal(tidemark)).toMatch(told);
    expect(JSON.stringify((await tidemark.status()).jobs[0].alerts)).toMatch(told);
    expect((await tidemark.doctor()).findings.find(({ check }) => check === "target").message).toMatch(told);
    expect(await to.sql("SHOW TABLES")).toEqual([]);
    expect((await tidemark.apply()).jobs[0].notes).toContainEqual(expect.stringMatching(told));
    expect((await tidemark.plan()).jobs[0].notes).not.toContainEqual(expect.stringMatching(told));
  });
});
