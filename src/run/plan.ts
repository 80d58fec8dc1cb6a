import { cutChunk } from "../plan/chunk.js";
import { protectedSpans } from "../plan/horizon.js";
import { isTimeless } from "../plan/level.js";
import { isDue } from "../plan/open.js";
import { blankBefore, stateOf, widenAll } from "../plan/owed.js";
import { KINDS, type Kind } from "../plan/progress.js";
import type { Moment } from "../time/moment.js";
import { intersect, type Span, subtract, union } from "../time/span.js";
import { type ApplyReport, notesOn } from "./apply.js";
import { Paces } from "./chunks.js";
import { openPass } from "./opening.js";
import { previewAdoption } from "./ownership/adopt.js";
import { preview } from "./preview.js";
import { reportSpan, type SpanReport } from "./report.js";
import type { Runner } from "./runner.js";
import { staleViews } from "./upkeep.js";

export interface PlannedWrite {
  readonly kind: Kind;
  readonly target: string;
  readonly spans: readonly SpanReport[];
  readonly spared: readonly SpanReport[];
  /** The statement for the first chunk. Null when all is spared. */
  readonly sql: string | null;
}

export interface PlanReport extends ApplyReport {
  readonly writes: readonly PlannedWrite[];
}

/** What `apply` and then `run` would do. */
export function plan(runner: Runner, moment: Moment | undefined): Promise<PlanReport> {
  return runner.read(async () => {
    const { engine, job } = runner;
    const { ownership } = engine;
    const { inspection, scene, notes, candidate } = await preview(engine, job, moment, false);
    const { writer, statements, change } = inspection;
    const { progress, clock } = scene;
    const adopted = candidate && ownership && (await previewAdoption(ownership, candidate));
    const merge = writer.cursor?.explain(scene.now);
    const writes: PlannedWrite[] = merge
      ? [{ kind: "tick", target: writer.levels[0].name, spans: [], spared: [], sql: merge }]
      : [];
    // The tick is shown even between its times, since it is the statement that matters most.
    for (const kind of KINDS.filter((each) => each === "tick" || isDue(writer, progress, each, scene.now))) {
      await openPass(scene, kind);
      const written = new Map<string, Span[]>();
      for (const level of writer.levels) {
        const below = widenAll(level, written.get(level.input?.name ?? "") ?? []);
        const owed = union([...(stateOf(progress, level).owed[kind] ?? []), ...below]);
        const spared = level.input ? [] : intersect(owed, protectedSpans(writer, progress, level, clock));
        const spans = subtract(owed, spared);
        written.set(level.name, spans);
        if (owed.length === 0) continue;
        const slice = {
          level,
          spans: cutChunk(level.calendar, spans, new Paces().of(writer, level).size),
          blankBefore: blankBefore(progress, level),
        };
        const shown = isTimeless(level) ? [] : spans.map(reportSpan);
        writes.push({
          kind,
          target: level.name,
          spans: shown,
          spared: spared.map(reportSpan),
          sql: spans.length > 0 ? writer.explain(slice) : null,
        });
      }
    }
    const ddl = [
      ...(writer.cursor?.sourceChanges ?? []),
      ...statements,
      ...staleViews(writer, progress, false).flatMap(([, view]) => view),
    ];
    return {
      job: job.name,
      changes: change?.summary ?? [],
      ddl,
      notes: [...(adopted?.notes ?? []), ...notesOn(inspection), ...notes],
      adoptions: adopted?.adoptions ?? [],
      writes,
    };
  });
}
