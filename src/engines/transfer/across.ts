import pLimit from "p-limit";
import type { Database, Source, Tables, Target } from "../engine.js";
import { fromSource } from "./stream.js";

/** Jobs between databases that each have one connection run one at a time, since two could deadlock. */
const exclusively = pLimit(1);

/** `target`, for jobs whose source is in another database. Progress and the lock stay with the target. */
export function across(origin: Database, home: Database, target: Target): Target {
  return {
    ...target,
    async bind(job, options) {
      const tables = await target.bind(job, {
        ...options,
        remote: withSourceErrors(await fromSource(origin.source())),
      });
      return origin.hasOneConnection && home.hasOneConnection ? oneAtATime(tables) : tables;
    },
  };
}

/** The target's engine calls these while it binds a job. Their errors must say that the source failed. */
function withSourceErrors(remote: Source): Source {
  const { catalog } = remote;
  const { checkForeignReads } = catalog;
  return {
    ...remote,
    catalog: {
      place: catalog.place,
      zone: () => fromSource(catalog.zone()),
      defaultSchema: () => fromSource(catalog.defaultSchema()),
      table: (name) => fromSource(catalog.table(name)),
      describe: (select, zone) => fromSource(catalog.describe(select, zone)),
      checkForeignReads: checkForeignReads && ((reads) => fromSource(checkForeignReads(reads))),
      async watch(source, lookups) {
        const { replay, ...watch } = await fromSource(catalog.watch(source, lookups));
        return { ...watch, replay: replay && (() => fromSource(replay())) };
      },
    },
    async rows(select, reading, sink) {
      await remote.rows(select, reading, sink);
      if (!reading.watch?.select) await reading.watch?.check();
    },
    examine: (bound) => fromSource(remote.examine(bound)),
    folding: (select, column, reading) => fromSource(remote.folding(select, column, reading)),
  };
}

function oneAtATime(tables: Tables): Tables {
  const { read } = tables;
  return {
    ...tables,
    read: {
      ...read,
      compare: (slice) => exclusively(() => read.compare(slice)),
      differences: (slice, limit) => exclusively(() => read.differences(slice, limit)),
      totals: (slice, side) => exclusively(() => read.totals(slice, side)),
    },
    turn: (...args) => exclusively(() => tables.turn(...args)),
  };
}
