import { createHash } from "node:crypto";
import { findNamed } from "../../define/fields.js";
import type { ObservedJob } from "../observed-job.js";
import { details } from "./details.js";
import { healthOf } from "./health.js";
import { Html, html, type Part } from "./html.js";
import { overview } from "./overview.js";
import { badge, utc, View } from "./parts.js";
import { STYLE } from "./style.js";

const RELOAD_SECONDS = 30;

export const PAGE_HEADERS = {
  "content-type": "text/html; charset=utf-8",
  "content-security-policy": [
    "default-src 'none'",
    `style-src 'sha256-${createHash("sha256").update(STYLE).digest("base64")}'`,
    "form-action 'self'",
    "base-uri 'none'",
    "frame-ancestors 'none'",
  ].join("; "),
  "referrer-policy": "no-referrer",
};

function frame(view: View, title: string, heading: Part, content: Html): string {
  return html`<!doctype html><html lang="en"><head><meta charset="utf-8">
    <meta name="viewport" content="width=device-width, initial-scale=1"><meta http-equiv="refresh" content="${RELOAD_SECONDS}">
    <title>${title}</title><style>${new Html(STYLE)}</style></head><body>
    <header><h1>${heading}</h1><span class="soft">${utc(view.now)} UTC</span></header>
    <main>${content}</main>
    <footer class="soft">Times are UTC. Reloads every ${RELOAD_SECONDS} seconds. <a href="metrics">Metrics</a></footer>
    </body></html>`.text;
}

export function statusPage(
  observedJobs: readonly ObservedJob[],
  query: URLSearchParams,
  now: number,
): { status: number; body: string } {
  const view = new View(query, now);
  const name = view.get("job");
  if (name === "") return { status: 200, body: frame(view, "Tidemark", "Tidemark", overview(observedJobs, view)) };
  const home = html`<a href="${view.link({ job: "" })}">Tidemark</a>`;
  const observed = findNamed(observedJobs, name);
  if (!observed) {
    return {
      status: 404,
      body: frame(view, "Tidemark", home, html`<p class="card">This runner has no job "${name}".</p>`),
    };
  }
  const health = healthOf(observed, now);
  const heading = html`${home} / ${observed.name} ${badge(health.state)}`;
  return { status: 200, body: frame(view, `${observed.name} - Tidemark`, heading, details(health, view)) };
}
