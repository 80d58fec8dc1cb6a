import type { ConnectionOptions } from "../../define/config.js";
import type { Database, Target } from "../engine.js";
import { parseAddress } from "../mysql-wire/address.js";
import { contain } from "../sql/render.js";
import { dorisDialect } from "./dialect.js";
import { Turns } from "./lease/turns.js";
import { Client, QUERY_PORT } from "./session/client.js";
import { dorisSource } from "./source.js";
import { STATE_DATABASE, StateTable } from "./state.js";
import { dorisTarget } from "./target.js";
import { StreamLoader } from "./transfer/stream-load.js";

/** Apache Doris 2.1.7 or later. It connects when it is first used. */
export function createDorisDatabase(
  options: ConnectionOptions & { url: string },
): Database & { readonly target: Target } {
  const address = parseAddress(options.url, options.hosts ?? [], QUERY_PORT);
  const client = new Client(address, options);
  const streamLoader =
    options.streamLoad === undefined ? undefined : new StreamLoader(options.streamLoad, address, options.computeGroup);
  const state = new StateTable(client, options.stateDatabase ?? STATE_DATABASE, options.replicas);
  const target = dorisTarget({ client, state, turns: new Turns(state), placement: options, streamLoader });
  return {
    target,
    now: () => target.now(),
    source: async () => dorisSource(client, state),
    async sql(text) {
      // Doris runs every statement in a batch, whatever the client's flags say.
      const { fields, rows } = await client.sendAlone(contain(dorisDialect, text));
      return { columns: fields.map(({ name }) => name), rows };
    },
    examine: async (trial) => (await import("./doctor/server.js")).examineServer({ client, options }, trial),
    close: async () => client.close(),
  };
}
