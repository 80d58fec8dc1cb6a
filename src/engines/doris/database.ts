import type { ConnectionOptions } from "../../define/config.js";
import { parseProgress } from "../../plan/progress.js";
import type { Database, Target } from "../engine.js";
import { parseAddress } from "../mysql-wire/address.js";
import { contain } from "../sql/render.js";
import { Client } from "./session/client.js";
import { dorisDialect } from "./dialect.js";
import { awaitLoadsInto, targetsOf } from "./lease/handover.js";
import { dorisOwners } from "./ownership/owners.js";
import { dorisRemote } from "./source.js";
import { STATE_DATABASE, StateTable } from "./state.js";
import { StreamLoader } from "./transfer/stream-load.js";
import { Turns } from "./lease/turns.js";
import { dorisWriter } from "./tables.js";

export const QUERY_PORT = 9030;

/** Apache Doris 2.1.7 or later. It connects when it is first used. */
export function createDorisEngine(
  options: ConnectionOptions & { url: string },
): Database & { readonly target: Target } {
  const address = parseAddress(options.url, options.hosts ?? [], QUERY_PORT);
  const client = new Client(address, options);
  const streamLoader =
    options.streamLoad === undefined ? undefined : new StreamLoader(options.streamLoad, address, options.computeGroup);
  const state = new StateTable(client, options.stateDatabase ?? STATE_DATABASE, options.replicas);
  const turns = new Turns(state);
  const target: Target = {
    now: () => state.now(),
    state: {
      async read(job) {
        const { progress } = (await state.read(job)).holder;
        return progress === null ? undefined : parseProgress(progress);
      },
      amend: (job, change, waitMs) =>
        turns.take({ job, levels: [] }, waitMs, async (lease) => {
          if (!lease.progress) return undefined;
          const before = targetsOf(lease.progress);
          change(lease.progress);
          // Progress of format 1 does not show which of its targets is being adopted.
          const kept = lease.progress.tables ? targetsOf(lease.progress) : [];
          const released = before.filter((target) => !kept.includes(target));
          await awaitLoadsInto(client, lease, released);
          await lease.save(lease.progress);
          return lease.progress;
        }),
    },
    bind: (job, writerOptions) =>
      dorisWriter({ client, state, turns, placement: options, streamLoader }, job, writerOptions),
    owners: dorisOwners({ client, state, turns, placement: options }),
  };
  return {
    target,
    now: () => target.now(),
    source: async () => dorisRemote(client, () => state.now()),
    async sql(text) {
      // Doris runs every statement in a batch, whatever the client's flags say.
      const { fields, rows } = await client.sendAlone(contain(dorisDialect, text));
      return { columns: fields.map(({ name }) => name), rows };
    },
    examine: async (trial) => (await import("./doctor/server.js")).examineServer({ client, options }, trial),
    close: async () => client.close(),
  };
}
