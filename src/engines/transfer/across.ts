import pLimit from "p-limit";
import type { Database, Tables, Target } from "../engine.js";
import type { Source } from "../source.js";
import { fromSource } from "./stream.js";

/** Two jobs that each held one such database and waited for the other's would wait for ever. */
const betweenSingles = pLimit(1);

/** `target`, for jobs whose source is in another database. Progress and the lock stay with the target. */
export function across(origin: Database, home: Database, target: Target): Target {
  return {
    ...target,
    async bind(job, options) {
      const tables = await target.bind(job, { ...options, remote: attributed(await fromSource(origin.source())) });
      return origin.hasOneConnection && home.hasOneConnection ? oneAtATime(tables) : tables;
    },
  };
}

/** The target's engine asks these while it binds a job, and their failures must not pass for its own. */
function attributed(remote: Source): Source {
  const { catalog } = remote;
  return {
    ...remote,
    catalog: {
      place: catalog.place,
      zone: () => fromSource(catalog.zone()),
      defaultSchema: () => fromSource(catalog.defaultSchema()),
      table: (name) => fromSource(catalog.table(name)),
      describe: (select, zone) => fromSource(catalog.describe(select, zone)),
    },
    examine: (bound) => fromSource(remote.examine({ ...bound, dialect: remote.dialect })),
    folding: (select, column, reading) => fromSource(remote.folding(select, column, reading)),
  };
}

function oneAtATime(tables: Tables): Tables {
  const { read } = tables;
  return {
    ...tables,
    read: {
      ...read,
      compare: (slice) => betweenSingles(() => read.compare(slice)),
      differences: (slice, limit) => betweenSingles(() => read.differences(slice, limit)),
    },
    turn: (work, waitMs) => betweenSingles(() => tables.turn(work, waitMs)),
  };
}
