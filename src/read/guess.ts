// Saves a round trip while queries come often: one is planned from the last look, and the same message looks again.
import type { Look } from "../engines/answers.js";
import type { Row } from "../engines/reader.js";
import { SECOND } from "../time/duration.js";
import { type Binding, type Seen, SOURCE_CHECK_MS } from "./binding.js";
import type { CheckedQuery } from "./options.js";
import { type Planned, planQuery } from "./plan.js";
import { oldSourceSpans } from "./purges.js";
import { requestOf } from "./request.js";
import { supplyOf } from "./supply.js";

function planFrom(binding: Binding, { sighting, progress, at }: Seen, options: CheckedQuery): Planned | undefined {
  const { tables, answers } = binding;
  const request = requestOf(tables, answers, options);
  const age = performance.now() - (request.isLive ? Math.min(at, binding.checkedAt) : at);
  if (request.isLive !== sighting.isLive || age > SOURCE_CHECK_MS) return undefined;
  const clock = sighting.clock + Math.floor(performance.now() - at);
  const supply = supplyOf(tables, progress, { ...sighting, clock, dimensions: request.dimensions });
  const setting = { bound: tables, answers, request, supply };
  return { binding, setting, ...planQuery(setting, options, binding.unapplied) };
}

function isAsSeen(look: Look, seen: Seen, clock: number): boolean {
  const isSame = look.progress === seen.progress && look.hidesRows === seen.hidesRows;
  return (
    isSame && look.found.every((time, index) => time === seen.found[index]) && Math.abs(look.clock - clock) < SECOND
  );
}

/** Undefined unless the rows come with the same look that their plan had. A refusal or an error needs a new look too. */
export async function guessAnswer(
  binding: Binding,
  options: CheckedQuery,
  timeLeft: () => number,
): Promise<{ planned: Planned; rows: Row[] } | undefined> {
  const { seen, answers } = binding;
  if (!seen || !answers.askAndLook) return undefined;
  try {
    const planned = planFrom(binding, seen, options);
    // A statement that reads much of the source is too costly to send in vain.
    if (!planned?.question.parts.length || oldSourceSpans(planned.setting, planned.question).length > 0)
      return undefined;
    const { rows, look } = await answers.askAndLook(planned.question, seen.probes, timeLeft());
    return isAsSeen(look, seen, planned.setting.supply.sighting.clock) ? { planned, rows } : undefined;
  } catch {
    return undefined;
  }
}
