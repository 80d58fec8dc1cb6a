import type { Job } from "../../define/job.js";
import { horizonOf } from "../../plan/coverage.js";
import { markedAnywhere, owedBy } from "../../plan/owed.js";
import { clip, coarsen, type Span } from "../../time/span.js";
import type { ObservedJob } from "../observed-job.js";
import { type Html, html } from "./html.js";
import { utc } from "./parts.js";

/** In the order that they are painted. */
const LAYERS = {
  done: "done",
  behind: "expired",
  repaired: "repaired",
  owed: "owed",
  gap: "gap",
  held: "held",
} as const;
const WIDTH = 1000;
/** So that one minute is still visible in a week. */
const MIN_MARK_WIDTH = 6;
const MAX_MARKS = 40;

export const LEGEND: Html = html`<p class="legend soft">${Object.entries(LAYERS).map(
  ([layer, label]) => html`<span><i class="${layer}"></i>${label}</span>`,
)}</p>`;

function layersOf(observed: ObservedJob, now: number, target: string | undefined): Record<keyof typeof LAYERS, Span[]> {
  const { progress, repaired } = observed;
  if (!progress) return { done: [], behind: [], repaired: [], owed: [], gap: [], held: [] };
  const horizon = horizonOf(observed.job as Job, progress, now);
  const level = target === undefined ? undefined : progress.levels[target];
  return {
    done: [{ from: -Infinity, to: progress.watermarks.tick }],
    behind: horizon === undefined ? [] : [{ from: -Infinity, to: horizon }],
    repaired,
    owed: level ? Object.values(level.owed).flat() : owedBy(progress),
    gap: markedAnywhere(progress, "gaps"),
    held: level ? (level.held ?? []) : markedAnywhere(progress, "held"),
  };
}

/** One target's event time, or the whole job's. What no tick has reached yet is left blank. */
export function timeline(observed: ObservedJob, window: Span, target?: string): Html {
  const layers = layersOf(observed, window.to, target);
  const scale = WIDTH / (window.to - window.from);
  const marks = (Object.keys(LAYERS) as (keyof typeof LAYERS)[]).map((layer) =>
    coarsen(clip(layers[layer], window), MAX_MARKS).map(({ from, to }) => {
      const width = Math.max((to - from) * scale, MIN_MARK_WIDTH);
      const x = Math.min((from - window.from) * scale, WIDTH - width);
      return html`<rect class="${layer}" x="${x.toFixed(1)}" width="${width.toFixed(1)}" height="1"><title>${LAYERS[layer]}: ${utc(from)} to ${utc(to)}</title></rect>`;
    }),
  );
  return html`<svg viewBox="0 0 ${WIDTH} 1" preserveAspectRatio="none" role="img" aria-label="Timeline of ${target ?? observed.name}">${marks}</svg>`;
}
