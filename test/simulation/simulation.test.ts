import { describe, onTestFinished, test } from "vitest";
import { dorisDouble, postgres } from "../support/databases.js";
import { Simulation } from "./history.js";

// bench/simulation.ts runs any number of histories, also on a real Doris.
for (const [database, seeds] of [
  [postgres, 12],
  [dorisDouble, 2],
]) {
  describe.skipIf(!database.available)(`on ${database.name}`, () => {
    test("whatever people do, each bucket is right, expired, held or a gap, and no history is lost", async () => {
      const simulation = new Simulation(database.dialect, (await database.open()).connection);
      onTestFinished(() => simulation.close());
      for (let seed = 0; seed < seeds; seed++) await simulation.live(seed);
    });
  });
}
