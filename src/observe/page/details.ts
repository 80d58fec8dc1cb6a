import { formatTableName, type Job } from "../../define/job.js";
import type { JobStatus } from "../../run/status.js";
import { formatDuration, roughDuration } from "../../time/duration.js";
import type { ObservedJob } from "../observed-job.js";
import { formatCount } from "../text.js";
import type { Health } from "./health.js";
import { type Html, html, type Part } from "./html.js";
import { badge, cell, formatSeconds, utc, type View } from "./parts.js";
import { alertList, jobLinks, restartAdvice } from "./summary.js";
import { legend, marksOf, timeline } from "./timeline.js";

const MAX_LISTED_SPANS = 3;

/** The newest few. */
function listed(spans: JobStatus["held"]): Part {
  if (spans.length === 0) return "none";
  const shown = spans.slice(-MAX_LISTED_SPANS).map(({ target, from, to }) => `${target}: ${utc(from)} to ${utc(to)}`);
  return [...shown, ...(spans.length > shown.length ? [`and ${spans.length - shown.length} more`] : [])].join("; ");
}

function facts(observed: ObservedJob, job: Job, status: JobStatus, view: View): Html {
  const { pausedAt, uncountedExpireAt, closedThrough, queue } = status;
  const sweeps = (["hourly", "daily"] as const).map((kind): [string, Part] => [
    `Last ${kind} sweep`,
    job.rhythms[kind] ? view.ago(observed.progress?.counters[kind]?.lastSuccessAt) : "off",
  ]);
  const waits = status.waitingFor.map(
    ({ job: name, reason, column, from, to }) =>
      `${name} (${column === undefined ? reason : `${reason} ${column}`}): ${from ? utc(from) : "its start"} to ${to ? utc(to) : "now"}`,
  );
  const entries: [string, Part][] = [
    ["Paused", pausedAt && view.ago(pausedAt)],
    ["Resume before", pausedAt && uncountedExpireAt && utc(uncountedExpireAt)],
    ["Last good tick", view.ago(status.lastSuccess)],
    ["Newest bucket", view.ago(status.levels[0]?.anchor)],
    ...sweeps,
    ["Owed", status.owedSeconds > 0 ? formatSeconds(status.owedSeconds) : "nothing"],
    ["Horizon", status.horizon ? utc(status.horizon) : "none"],
    ["Counted from", status.countedFrom ? utc(status.countedFrom) : "–"],
    ["Closed through", closedThrough && utc(closedThrough)],
    ["Last audit", job.audit === undefined ? "off" : view.ago(status.auditedAt)],
    ["Held", listed(status.held)],
    ["Gaps", listed(status.gaps)],
    ["Rows counted", queue && formatCount(queue.counted)],
    queue ? ["Dead letters", formatCount(queue.deadLetters)] : ["Rows not counted", formatCount(status.uncounted)],
    [
      "Source",
      [
        formatTableName(job.source.table),
        status.sourceLagSeconds ? `, on a standby ${formatSeconds(status.sourceLagSeconds)} behind` : "",
      ],
    ],
    ["Depends on", status.dependsOn.length > 0 && jobLinks(status.dependsOn, view)],
    ["Waiting for", waits.length > 0 && waits.slice(-MAX_LISTED_SPANS).join("; ")],
    ["Schedule", job.rhythms.tick.schedule.text],
    [
      "Lookback",
      !queue && [
        formatDuration(job.rhythms.tick.lookback),
        status.suggestedLookback && `, ${status.suggestedLookback} advised`,
      ],
    ],
    ["Progress read", view.ago(observed.readAt)],
  ];
  const items = entries.map(([name, value]) => value && html`<div><dt>${name}</dt><dd>${value}</dd></div>`);
  return html`<dl class="card">${items}</dl>`;
}

function levels(health: Health, job: Job, status: JobStatus, view: View): Html {
  const marks = status.levels.map(({ target }) => marksOf(health, view.window, target));
  const rows = status.levels.map(({ target, anchor, keep, removedBefore }, index) => {
    const notes = [
      job.targets.find(({ table }) => formatTableName(table) === target)?.grain.name,
      anchor && html`newest bucket ${utc(anchor)}`,
      keep && `keeps ${keep}`,
      removedBefore && `removed before ${utc(removedBefore)}`,
    ];
    return html`<div class="level"><b>${target}</b>${notes.map((note) => note && html`<span class="soft">${note}</span>`)}</div>
      ${timeline(marks[index] ?? [], view.window, target)}`;
  });
  return html`<div class="card padded">${rows}
    <div class="axis soft"><span>${utc(view.window.from)}</span><span>now</span></div></div>${legend(marks.flat())}`;
}

function passRow(pass: JobStatus["passes"][number]): Html {
  const { at, kind, outcome, from, to, rowsWritten, durationMs, error, attempts, firstAt } = pass;
  const times = firstAt && html` <span class="soft">${attempts} attempts since ${utc(firstAt)}</span>`;
  return html`<tbody><tr><th scope="row">${utc(at)} ${kind}</th><td class="corner">${badge(outcome)}</td>
    ${cell("Span", from && to ? `${utc(from)} to ${utc(to)}` : "–", "long")}
    ${cell("Rows written", formatCount(rowsWritten), "number")}${cell("Took", roughDuration(durationMs), "number")}</tr>
    ${error && html`<tr><td class="below" colspan="5"><span class="error">${error}</span>${times}</td></tr>`}</tbody>`;
}

function passes({ passes: all }: JobStatus): Html {
  if (all.length === 0) return html`<p class="card">None is recorded.</p>`;
  return html`<div class="card"><table class="passes"><thead><tr><th>Pass</th><th>Outcome</th><th>Span</th>
    <th class="number">Rows written</th><th class="number">Took</th></tr></thead>${all.map(passRow)}</table></div>`;
}

/** One job: its alerts, its freshness, a timeline for each target, and its recent passes. */
export function details(health: Health, view: View): Html {
  const { observed, status } = health;
  const alerts = alertList(health, view);
  const faults = html`<div>${alerts && html`<div class="card padded faults">${alerts}</div>`}${restartAdvice([health])}</div>`;
  if (!observed.job || !status) return faults;
  return html`${faults}${facts(observed, observed.job, status, view)}
    <section><div class="bar"><h2>Levels</h2>${view.rangeTabs()}</div>${levels(health, observed.job, status, view)}</section>
    <section><h2>Recent passes</h2>${passes(status)}</section>`;
}
