import type { QueueJob } from "../../define/queue-job.js";
import { type Checked, failure, ok, warning } from "../../engines/findings.js";
import { refuseConflicts } from "../ownership/check.js";
import type { JobWithEngine } from "../ownership/job-engine.js";
import { unapplied } from "../refusals.js";
import { inspectQueue } from "./setup.js";

/** A queue needs no index and no retention, so the checks of an ordinary job do not apply. */
export async function checkQueue({ engine, job }: JobWithEngine<QueueJob>): Promise<Checked[]> {
  try {
    const { tables, stored, plan, conflicts } = await inspectQueue({ engine, job });
    refuseConflicts(job, conflicts);
    if (stored && plan.needsApply) throw unapplied(job.name, plan.needsApply);
    const told = tables.levels.map(
      ({ name, exists }) => `${name} ${exists ? "fits" : `will be created by "tidemark apply"`}`,
    );
    const { deadLetters = 0, lastError } = stored?.queue ?? {};
    const letters =
      deadLetters > 0
        ? warning(
            `${tables.deadLetters} holds ${deadLetters} uncounted rows${lastError ? `, the last because: ${lastError}` : ""}`,
            "Mend them and put them back in the queue, or delete them.",
          )
        : ok("there are no dead letters");
    return [
      { check: "target", ...ok(told.join(", ")) },
      { check: "dead letters", ...letters },
    ];
  } catch (error) {
    return [{ check: "target", ...failure(error) }];
  }
}
