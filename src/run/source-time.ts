import { EARLIEST_USUAL_TIME, type TimeChecks } from "../engines/reader.js";
import type { Progress } from "../plan/progress.js";

/** A job that has counted a row at a usual time has the right unit. */
export async function checkUnit(checks: TimeChecks | undefined, stored: Progress | undefined): Promise<void> {
  const anchors = Object.values(stored?.levels ?? {}).map(({ anchor }) => anchor ?? -Infinity);
  if (Math.max(...anchors) < EARLIEST_USUAL_TIME) await checks?.unit();
}

export async function checkSourceTime(checks: TimeChecks | undefined, stored: Progress | undefined): Promise<void> {
  if (!stored) await checks?.zone();
  await checkUnit(checks, stored);
}
