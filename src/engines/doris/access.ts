import type { ProbeReader } from "../probe.js";
import type { Query } from "../sql/reader.js";
import type { Bound, DorisCatalog } from "./catalog.js";
import type { Placement } from "./ddl.js";
import type { Turns } from "./lease/turns.js";
import type { Client, Settings } from "./session/client.js";
import type { StateTable } from "./state.js";
import type { StreamLoad } from "./transfer/stream-load.js";

/** What the jobs of one connection share. */
export interface Cluster {
  readonly client: Client;
  readonly state: StateTable;
  readonly turns: Turns;
  readonly placement: Placement;
  readonly streamLoad: StreamLoad | undefined;
}

/** The cluster, as one job uses it. `query` and `reader` send their statements with `settings`. */
export interface JobAccess extends Cluster {
  readonly bound: Bound;
  readonly catalog: DorisCatalog;
  readonly settings: Settings;
  readonly query: Query;
  readonly reader: ProbeReader;
}
