import { badJob, TidemarkError } from "../errors.js";

export function changedMeanwhile(): TidemarkError {
  return new TidemarkError("TRANSIENT", "its progress was changed by another command");
}

export function unapplied(job: string, why: string): TidemarkError {
  return badJob(why, `See what that takes with "tidemark plan ${job}", then run "tidemark apply ${job}".`);
}
