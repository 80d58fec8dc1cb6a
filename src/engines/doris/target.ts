import { parseProgress } from "../../plan/progress.js";
import type { Target } from "../engine.js";
import type { Cluster } from "./access.js";
import { amend } from "./ownership/handover.js";
import { dorisOwners } from "./ownership/owners.js";
import { dorisTables } from "./tables.js";

export function dorisTarget(cluster: Cluster): Target {
  return {
    now: () => cluster.state.now(),
    state: {
      async read(job) {
        const { progress } = (await cluster.state.read(job)).holder;
        return progress === null ? undefined : parseProgress(progress);
      },
      amend: amend(cluster),
    },
    bind: (job, options) => dorisTables(cluster, job, options),
    owners: dorisOwners(cluster),
  };
}
