import type { ConnectionOptions } from "../../define/config.js";
import { parseProgress } from "../../plan/progress.js";
import type { Database, Target } from "../engine.js";
import { parseAddress } from "../mysql-wire/address.js";
import { contain } from "../sql/render.js";
import { dorisDialect } from "./dialect.js";
import { Turns } from "./lease/turns.js";
import { amend } from "./ownership/handover.js";
import { dorisOwners } from "./ownership/owners.js";
import { dorisRemoval } from "./removal.js";
import { Client, QUERY_PORT } from "./session/client.js";
import { dorisSource } from "./source.js";
import { STATE_DATABASE, StateTable } from "./state.js";
import { dorisTables } from "./tables.js";
import { streamLoader } from "./transfer/stream-load.js";

/** Apache Doris 2.1.7 or later. It connects when it is first used. */
export function createDorisDatabase(
  options: ConnectionOptions & { url: string },
): Database & { readonly target: Target } {
  const address = parseAddress(options.url, options.hosts ?? [], QUERY_PORT, options.password);
  const client = new Client(address, options);
  const streamLoad =
    options.streamLoad === undefined ? undefined : streamLoader(options.streamLoad, address, options.computeGroup);
  const state = new StateTable(client, options.stateDatabase ?? STATE_DATABASE, options.replicas);
  const cluster = { client, state, turns: new Turns(state), placement: options, streamLoad };
  const target: Target = {
    now: () => state.now(),
    state: {
      async read(job) {
        const { progress } = (await state.read(job)).holder;
        return progress === null ? undefined : parseProgress(progress);
      },
      amend: amend(cluster),
    },
    checkStateCreation: async () => (await import("./doctor/grants.js")).checkRunnerCreation(client, state.database),
    bind: (job, binding) => dorisTables(cluster, job, binding),
    owners: dorisOwners(cluster),
    removal: dorisRemoval(cluster),
  };
  return {
    target,
    now: () => target.now(),
    source: async () => dorisSource(client, state),
    // Doris runs every statement in a batch, whatever the client's flags say.
    sql: async (text, params = []) => client.sendAlone(contain(dorisDialect, text), params),
    examine: async (trial) => (await import("./doctor/server.js")).examineServer({ client, options }, trial),
    close: async () => client.close(),
  };
}
