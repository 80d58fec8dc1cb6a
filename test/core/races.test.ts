import { describe, expect, onTestFinished, test } from "vitest";
import { Connections } from "../../src/app/connections.js";
import { dorisDouble, postgres } from "../support/databases.js";
import { at, rollup, succeeds } from "../support/world.js";
import { startProcess } from "./process.js";

/** A view of the engine whose turns call `pause` once they have written, while they still hold the job. */
function pausing(engine, pause) {
  const pausedTurn = (turn) => ({
    ...turn,
    replace: (slice) => turn.replace(slice).then((rows) => pause().then(() => rows)),
  });
  return {
    ...engine,
    async bind(...args) {
      const writer = await engine.bind(...args);
      return { ...writer, turn: (work, waitMs) => writer.turn((turn) => work(pausedTurn(turn)), waitMs) };
    },
  };
}

for (const database of [postgres, dorisDouble]) {
  describe.skipIf(!database.available)(`on ${database.name}`, () => {
    test("a re-run that starts in the middle of a tick has the last word", async () => {
      const db = await database.open();
      await db.table("e");
      await db.insert("e", "10:00:10=1", "10:00:20=2");
      const connections = new Connections({ default: db.connection }, ".");
      onTestFinished(() => connections.close());
      const other = await db.tidemark(rollup());
      const reruns = [];
      const engine = pausing((await connections.database("default")).target, async () => {
        await db.insert("e", "10:00:30=4");
        reruns.push(succeeds(other.rerun("e", { from: at("10:00"), to: at("10:01") })));
        await other.status();
      });
      const passes = await startProcess(engine, rollup()).run({ kind: "tick", now: Date.parse(at("10:01")) });
      expect([passes, ...(await Promise.all(reruns))]).toMatchObject([[{ rowsWritten: 1 }], [{ rowsWritten: 1 }]]);
      expect(await db.rows("e_1m")).toEqual(["10:00 3 7"]);
    });
  });
}
