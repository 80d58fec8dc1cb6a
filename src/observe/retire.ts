import { findNamed, suggest } from "../define/fields.js";
import type { CheckedMetrics } from "../define/metrics.js";
import { badUsage } from "../errors.js";
import { Gateway } from "./gateway.js";

interface RetireResult {
  readonly jobs: readonly { readonly job: string; readonly groupsRemoved: number }[];
}

/** Removes jobs' groups from the gateway. If any name is unknown there, nothing is removed. */
export async function retire(
  { pushgateway, project }: CheckedMetrics,
  names: readonly string[],
): Promise<RetireResult> {
  if (pushgateway === undefined) {
    throw badUsage("no Pushgateway is set", "Pass --pushgateway, or set TIDEMARK_PUSHGATEWAY or metrics.pushgateway.");
  }
  const gateway = new Gateway(pushgateway, project);
  const groups = await gateway.groups();
  const known = [...new Set(groups.map(({ rollup }) => rollup))].sort();
  const candidates = known.map((name) => ({ name }));
  const chosen = names.map((name) => {
    const found = findNamed(candidates, name.trim());
    if (found) return found.name;
    throw badUsage(`${gateway.url} has no job "${name}" in the project "${project}"`, suggest(name, known));
  });
  const jobs = [];
  for (const job of new Set(chosen)) {
    const own = groups.filter(({ rollup }) => rollup === job);
    for (const group of own) await gateway.delete(group);
    jobs.push({ job, groupsRemoved: own.length });
  }
  return { jobs };
}
