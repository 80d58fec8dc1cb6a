import { describe, onTestFinished, test } from "vitest";
import { dorisDouble, postgres } from "../support/databases.js";
import { Simulation } from "./history.js";

const first = (length: number) => Array.from({ length }, (_, seed) => seed);
/** Histories that have shown a fault in the product. */
const REGRESSIONS = [443, 1529, 2639, 2927, 3326, 3846, 4731, 4901];

// bench/simulation.ts runs any number of histories, also on a real Doris.
for (const [database, seeds] of [
  [postgres, [...first(12), ...REGRESSIONS]],
  [dorisDouble, first(2)],
]) {
  describe.skipIf(!database.available)(`on ${database.name}`, () => {
    test("whatever people do, each bucket is right, expired, held or a gap, and no history is lost", async () => {
      const simulation = new Simulation(database.dialect, (await database.open()).connection);
      onTestFinished(() => simulation.close());
      for (const seed of seeds) await simulation.live(seed);
    });
  });
}
