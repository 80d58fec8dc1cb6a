import type { Row, Slice } from "../../engine.js";
import type { Adoption } from "../../ownership.js";
import { copyChanging, countChanging } from "../../sql/changing.js";
import type { BoundTables } from "../../sql/layout.js";
import type { StagedSlice } from "../../sql/scratch.js";
import { type Driver, QUICK_MS, queryOn } from "../session/driver.js";
import type { PostgresScratch } from "../write/scratch.js";
import { jobSettings } from "../session/settings.js";

/** `bound` must read the whole source: a job tracked by xid has no cursor before it is set up. */
export function postgresAdoption(driver: Driver, bound: BoundTables, scratch: PostgresScratch): Adoption {
  const send = (slice: Slice, statement: (staged: StagedSlice) => string): Promise<Row[]> =>
    driver.connect(async (connection) => {
      await connection.query(`BEGIN ISOLATION LEVEL READ COMMITTED; ${jobSettings(bound)}`, QUICK_MS);
      const query = queryOn(connection, bound.job.timeout);
      const rows = await scratch.on(connection)(slice, (staged) => query(statement(staged)));
      await connection.query("COMMIT", QUICK_MS);
      return rows;
    });
  return {
    countChanging: async (slice) => Number((await send(slice, (staged) => countChanging(bound, staged)))[0]?.n),
    async copyChanging(slice, copy) {
      await send(slice, (staged) => copyChanging(bound, staged, copy));
    },
  };
}
