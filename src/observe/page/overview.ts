import type { ObservedJob } from "../observed-job.js";
import { type Health, healthOf, STATES } from "./health.js";
import { type Html, html } from "./html.js";
import { badge, formatSeconds, type View } from "./parts.js";
import { LEGEND, timeline } from "./timeline.js";

function row({ observed, state, status, errors }: Health, view: View): Html {
  return html`<tbody><tr>
    <th scope="row"><a href="${view.link({ job: observed.name })}">${observed.name}</a></th>
    <td>${badge(state)}</td>
    <td class="number">${view.ago(status?.lastSuccess)}</td>
    <td class="number">${view.ago(status?.levels[0]?.anchor)}</td>
    <td class="number">${status?.owedSeconds ? formatSeconds(status.owedSeconds) : "–"}</td>
    <td class="wide">${timeline(observed, view.window)}</td>
    </tr>${errors.map((error) => html`<tr><td class="error" colspan="6">${error}</td></tr>`)}
    ${status?.gaps[0] && html`<tr><td class="error" colspan="6">It has a gap: some rows expired before they were counted.</td></tr>`}</tbody>`;
}

/** Every job, the worst first. */
export function overview(observedJobs: readonly ObservedJob[], view: View): Html {
  const [search, chosen] = [view.get("q"), view.get("state").toLowerCase()];
  const found = observedJobs
    .filter(({ name }) => name.toLowerCase().includes(search.toLowerCase()))
    .map((observed) => healthOf(observed, view.now));
  const byState = STATES.map((state) => ({ state, jobs: found.filter((job) => job.state === state) }));
  const shown = byState.filter(({ state }) => chosen === "" || state === chosen).flatMap(({ jobs }) => jobs);
  const tabs = byState
    .filter(({ state, jobs }) => jobs.length > 0 || state === chosen)
    .map(({ state, jobs }) => view.tab(`${state} ${jobs.length}`, { state }, state === chosen));
  const table = html`<div class="card"><table>
    <thead><tr><th>Job</th><th>State</th><th class="number">Last good tick</th><th class="number">Newest bucket</th>
    <th class="number">Owed</th><th><div class="axis"><span>${view.range} ago</span><span>now</span></div></th></tr></thead>
    ${shown.map((job) => row(job, view))}</table></div>${LEGEND}`;
  return html`<div class="bar">
    <nav aria-label="State">${view.tab(`all ${found.length}`, { state: "" }, chosen === "")}${tabs}</nav>
    <form role="search"><input type="search" name="q" value="${search}" placeholder="Job name" aria-label="Job name">
    <input type="hidden" name="range" value="${view.range}"><button>Filter</button></form>
    ${view.rangeTabs()}</div>
    ${shown.length > 0 ? table : html`<p class="card">No job matches. <a href="?">Show all</a></p>`}`;
}
