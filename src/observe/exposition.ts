import { type Group, METRICS } from "./metrics.js";

export const EXPOSITION_TYPE = "text/plain; version=0.0.4; charset=utf-8";

/** Prometheus's text format. The figures live in progress, so the registry lasts for one call. */
export async function expose(groups: readonly Group[], droppedLogLines?: number): Promise<string> {
  const { Counter, Gauge, Registry } = await import("prom-client");
  const registry = new Registry();
  const metrics = new Map<string, { inc(labels: Record<string, string>, value: number): void }>();
  for (const { rollup, kind, samples } of groups) {
    for (const { metric, value, outcome } of samples) {
      const labels = { rollup, ...(kind && { kind }), ...(outcome && { outcome }) };
      if (!metrics.has(metric)) {
        const name = `tidemark_${metric}`;
        const options = { name, help: METRICS[metric], labelNames: Object.keys(labels), registers: [registry] };
        metrics.set(metric, name.endsWith("_total") ? new Counter(options) : new Gauge(options));
      }
      metrics.get(metric)?.inc(labels, value);
    }
  }
  if (droppedLogLines !== undefined) {
    const help = "Log lines that this process dropped, because stderr did not take them.";
    new Counter({ name: "tidemark_log_lines_dropped_total", help, registers: [registry] }).inc(droppedLogLines);
  }
  return registry.metrics();
}
