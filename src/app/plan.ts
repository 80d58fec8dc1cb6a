import { formatTableName, type Job } from "../define/job.js";
import { hasCode } from "../errors.js";
import type { PlanReport, PlanStep } from "../run/report.js";
import type { JobRunner } from "../run/runner.js";
import type { Moment } from "../time/moment.js";
import { once, type Order } from "./dependencies.js";

/** How each database says that a table or a column is not there. */
const NOT_THERE = /does not exist|doesn't exist|has no column|unknown (column|table)/i;

/** Plans jobs whose source may not be there yet, because an upstream job has still to create or alter it. */
export class Planner {
  readonly #order: Order;
  readonly #runnerOf: (job: Job) => Promise<JobRunner>;
  readonly #now: Moment | undefined;
  readonly #plans = new Map<Job, Promise<PlanReport>>();

  constructor(order: Order, runnerOf: (job: Job) => Promise<JobRunner>, now: Moment | undefined) {
    this.#order = order;
    this.#runnerOf = runnerOf;
    this.#now = now;
  }

  plan(job: Job): Promise<PlanReport> {
    return once(this.#plans, job, () => this.#plan(job));
  }

  async #plan(job: Job): Promise<PlanReport> {
    const upstreams = await this.#order(job);
    const runner = await this.#runnerOf(job);
    try {
      return await runner.plan(this.#now);
    } catch (error) {
      if (!hasCode(error, "BAD_JOB") || !NOT_THERE.test(error.message)) throw error;
      const plans = await Promise.all(upstreams.map((upstream) => this.plan(upstream).catch(() => undefined)));
      const first = plans.find((plan) => plan?.steps.some(({ kind }) => kind !== "retire"));
      if (!first) throw error;
      return deferredPlan(runner, first.job, error.message);
    }
  }
}

/** With no source to look at, only the job's file and its progress can tell what it would do. */
async function deferredPlan({ session }: JobRunner, upstream: string, why: string): Promise<PlanReport> {
  const { job, engine } = session;
  const steps = await session.read(async (): Promise<PlanStep[]> => {
    const isNew = !(await engine.state.read(job.name));
    const found: PlanStep[] = [];
    for (const target of job.targets) {
      const { table, kind } = await engine.owners.locate(target.table);
      const name = formatTableName(target.table);
      const hasRows = kind !== undefined && isNew && (await engine.owners.hasRows(table));
      if (kind === undefined) found.push({ kind: "create", target: name, severity: "safe" });
      else if (isNew) found.push({ kind: "adopt", target: name, severity: hasRows ? "destructive" : "safe" });
      else found.push({ kind: "recompute", target: name, severity: "rebuild" });
    }
    return found;
  });
  const note = `Its DDL and SQL can be shown, and checked, only once "${upstream}" has been applied. Until then, ${why}.`;
  return { job: job.name, changes: [], ddl: [], notes: [note], adoptions: [], steps, writes: [] };
}
