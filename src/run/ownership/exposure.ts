// A new copy of raw rows that more users can read than its source is made only by `apply`.
import type { Tables } from "../../engines/engine.js";
import { badJob } from "../../errors.js";
import type { Progress } from "../../plan/progress.js";

interface Subject {
  readonly tables: Tables;
  readonly stored: Progress | undefined;
  /** Set if the definition has changed, which only `apply` follows. It may name another source or target. */
  readonly change?: unknown;
}

export async function refuseExposure({ tables, stored }: Subject): Promise<void> {
  const exposure = stored ? undefined : await tables.exposure?.();
  if (!exposure) return;
  throw badJob(
    exposure,
    `If they all may see those rows, run "tidemark apply ${tables.job.name}". If not, first name a target in a database that has fewer readers.`,
  );
}

/** What `plan` and `apply` tell. */
export async function exposureNotes({ tables, stored, change }: Subject): Promise<string[]> {
  const exposure = stored && !change ? undefined : await tables.exposure?.();
  return exposure ? [`With "tidemark apply ${tables.job.name}" you agree that ${exposure}.`] : [];
}
