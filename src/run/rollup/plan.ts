import { describeError } from "../../errors.js";
import { cutChunk } from "../../plan/chunk.js";
import type { Level } from "../../plan/level.js";
import { isDue } from "../../plan/open.js";
import { blanksOf, levelProgress, pay } from "../../plan/owed.js";
import { copyProgress, type Kind, KINDS } from "../../plan/progress.js";
import { chooseWrites, type Write } from "../../plan/writes.js";
import { isTimeless } from "../../time/grain.js";
import type { Moment } from "../../time/moment.js";
import { intersect, type Span, subtract, union } from "../../time/span.js";
import { follow, updateFrom } from "../follow/follow.js";
import { lookUpstream } from "../follow/links.js";
import { holdError, reportHeld } from "../holds.js";
import { previewAdoption } from "../ownership/adopt.js";
import { exposureNotes } from "../ownership/exposure.js";
import type { JobWithEngine } from "../ownership/job-engine.js";
import { type PlannedWrite, type PlanReport, reportSpan } from "../report.js";
import { newPace } from "./chunks.js";
import { coverageOf, type JobContext } from "./context.js";
import { reportApply } from "./inspect.js";
import { openPass } from "./opening.js";
import { preview } from "./preview.js";
import { detectPruning } from "./pruning.js";
import { stepsOf } from "./steps.js";
import { staleViews } from "./views.js";

export async function plan(own: JobWithEngine, moment: Moment | undefined): Promise<PlanReport> {
  const previewed = await preview(own, moment, { trustHistory: false, dropHistory: false });
  const { inspection, context, notes, candidate } = previewed;
  const { tables, progress, now } = context;
  const adopted = candidate && (await previewAdoption(candidate));
  const steps = stepsOf(previewed, adopted?.adoptions ?? []);
  await detectPruning(context);
  const upstream = await lookUpstream(own.engine, tables, progress, false);
  const update = upstream && updateFrom(context, upstream);
  if (update) await follow(context, update, "tick");
  const merge = tables.cursor?.explain(now);
  const writes: PlannedWrite[] = merge
    ? [{ kind: "tick", target: tables.levels[0].name, spans: [], spared: [], sql: merge }]
    : [];
  const coverage = coverageOf(context);
  // The tick is shown even when it is not due, since its statement matters most.
  for (const kind of KINDS.filter((each) => each === "tick" || isDue(tables, progress, each, now))) {
    await openPass(context, kind);
    const owedAt = (level: Level): Span[] =>
      subtract(levelProgress(progress, level).owed[kind] ?? [], coverage.held(level));
    for (const write of withSpared(context, await chooseWrites(tables.levels, coverage, owedAt))) {
      if (write.spans.length + write.spared.length > 0) writes.push(reportWrite(context, kind, write));
    }
  }
  const held = reportHeld(progress, tables.levels, (level) => coverage.held(level));
  const holds = held.length > 0 ? [describeError(holdError(tables.job.name, held))] : [];
  const all = [...(await exposureNotes(inspection)), ...notes, ...holds];
  return { ...reportApply(inspection, staleViews(tables, progress, false), adopted, all), steps, writes };
}

/** `run` spares an upper level where its input is still lost once that has been written. This does the same. */
function withSpared(context: JobContext, writes: readonly Write[]): Write[] {
  const progress = copyProgress(context.progress);
  const coverage = coverageOf({ ...context, progress });
  return writes.map((write) => {
    const { level } = write;
    const spared = level.input ? coverage.permanent(level, intersect(write.spans, coverage.protected(level))) : [];
    const spans = subtract(write.spans, spared);
    pay(progress, level, spans);
    return { ...write, spans, spared: union([...write.spared, ...spared]) };
  });
}

function reportWrite({ tables, progress }: JobContext, kind: Kind, { level, spans, spared }: Write): PlannedWrite {
  const chunk = cutChunk(level.calendar, spans, newPace(tables, level).size);
  return {
    kind,
    target: level.name,
    spans: isTimeless(level.calendar.grain) ? [] : spans.map(reportSpan),
    spared: spared.map(reportSpan),
    sql: spans.length > 0 ? tables.explain({ level, spans: chunk, ...blanksOf(progress, level) }) : null,
  };
}
