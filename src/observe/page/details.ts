import { formatTableName, type Job } from "../../define/job.js";
import type { JobStatus } from "../../run/status.js";
import { formatDuration, roughDuration } from "../../time/duration.js";
import type { ObservedJob } from "../observed-job.js";
import { formatCount } from "../text.js";
import type { Health } from "./health.js";
import { type Html, html, type Part } from "./html.js";
import { badge, formatSeconds, utc, type View } from "./parts.js";
import { LEGEND, timeline } from "./timeline.js";

const MAX_LISTED_SPANS = 3;

/** The newest few. */
function listed(spans: JobStatus["held"]): Part {
  if (spans.length === 0) return "none";
  const shown = spans.slice(-MAX_LISTED_SPANS).map(({ target, from, to }) => `${target}: ${utc(from)} to ${utc(to)}`);
  return [...shown, ...(spans.length > shown.length ? [`and ${spans.length - shown.length} more`] : [])].join("; ");
}

function facts(observed: ObservedJob, job: Job, status: JobStatus, view: View): Html {
  const sweeps = (["hourly", "daily"] as const).map((kind): [string, Part] => [
    `Last ${kind} sweep`,
    job.rhythms[kind] ? view.ago(observed.progress?.counters[kind]?.lastSuccessAt) : "off",
  ]);
  const entries: [string, Part][] = [
    ["Last good tick", view.ago(status.lastSuccess)],
    ["Newest bucket", view.ago(status.levels[0]?.anchor)],
    ...sweeps,
    ["Owed", status.owedSeconds > 0 ? formatSeconds(status.owedSeconds) : "nothing"],
    ["Horizon", status.horizon ? utc(status.horizon) : "none"],
    ["Counted from", status.countedFrom ? utc(status.countedFrom) : "–"],
    ["Last audit", job.audit === undefined ? "off" : view.ago(status.auditedAt)],
    ["Held", listed(status.held)],
    ["Gaps", listed(status.gaps)],
    ["Rows not counted", formatCount(status.uncounted)],
    [
      "Source",
      [
        formatTableName(job.source.table),
        status.sourceLagSeconds ? `, on a standby ${formatSeconds(status.sourceLagSeconds)} behind` : "",
      ],
    ],
    ["Grain", job.targets[0].grain.name],
    ["Schedule", job.rhythms.tick.schedule.text],
    [
      "Lookback",
      [formatDuration(job.rhythms.tick.lookback), status.suggestedLookback && `, ${status.suggestedLookback} advised`],
    ],
    ["Progress read", view.ago(observed.readAt)],
  ];
  return html`<dl class="card">${entries.map(([name, value]) => html`<div><dt>${name}</dt><dd>${value}</dd></div>`)}</dl>`;
}

function passRow({ at, kind, outcome, from, to, rowsWritten, durationMs, error }: JobStatus["passes"][number]): Html {
  return html`<tbody><tr><td>${utc(at)}</td><td>${kind}</td><td>${badge(outcome)}</td>
    <td>${from && to ? `${utc(from)} to ${utc(to)}` : "–"}</td>
    <td class="number">${formatCount(rowsWritten)}</td><td class="number">${roughDuration(durationMs)}</td></tr>
    ${error && html`<tr><td class="error" colspan="6">${error}</td></tr>`}</tbody>`;
}

/** One job: its freshness, a timeline for each target, and its recent passes. */
export function details({ observed, status, errors }: Health, view: View): Html {
  const faults = errors.map((error) => html`<p class="card error">${error}</p>`);
  if (!observed.job || !status) return html`${faults}`;
  const timelines = status.levels.map(
    ({ target }) => html`<div>${target}</div>${timeline(observed, view.window, target)}`,
  );
  const passes = html`<div class="card"><table><thead><tr><th>At</th><th>Kind</th><th>Outcome</th><th>Span</th>
    <th class="number">Rows written</th><th class="number">Took</th></tr></thead>${status.passes.map(passRow)}</table></div>`;
  return html`${faults}${facts(observed, observed.job, status, view)}
    <section><div class="bar"><h2>Timeline</h2>${view.rangeTabs()}</div>
    <div class="card padded">${timelines}
    <div class="axis soft"><span>${utc(view.window.from)}</span><span>now</span></div></div>${LEGEND}</section>
    <section><h2>Recent passes</h2>${status.passes.length > 0 ? passes : html`<p class="card">None is recorded.</p>`}</section>`;
}
