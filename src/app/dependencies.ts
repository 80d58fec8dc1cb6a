// Which of a project's jobs write each job's source, however its name is spelt, and the order that follows from that.
import { formatTableName, type Job, type TableName } from "../define/job.js";
import type { Target } from "../engines/engine.js";
import { TidemarkError } from "../errors.js";
import { ConcurrencyLimiter } from "../run/limiter.js";
import type { UpstreamHomes } from "../run/ownership/job-engine.js";
import { isSamePlace } from "../run/ownership/sources.js";
import type { Connections } from "./connections.js";
import type { Entry } from "./entries.js";
import { cycleError, pathBetween, tablesWrittenBy } from "./lineage.js";

/** Gives the jobs that must go before one. Throws for a job that depends on itself. */
export type Order = (job: Job) => Promise<readonly Job[]>;

export function once<Key, Value>(
  cache: Map<Key, Promise<Value>>,
  key: Key,
  load: () => Promise<Value>,
): Promise<Value> {
  const value = cache.get(key) ?? load();
  cache.set(key, value);
  return value;
}

/** The tables that a job writes and that have the name of one of these, in whatever schema. */
function writesLike(job: Job, tables: readonly TableName[]): TableName[] {
  const names = tables.map(({ name }) => name.toLowerCase());
  return tablesWrittenBy(job).filter(({ name }) => names.includes(name.toLowerCase()));
}

function sourceKey({ source }: Job): string {
  return `${source.connection} ${formatTableName(source.table)}`;
}

export class Dependencies {
  readonly #jobs: readonly Job[];
  readonly #connections: Connections;
  /** Its own, because a turn asks while it holds a slot of the jobs' limiter. */
  readonly #limiter = new ConcurrencyLimiter(2);
  readonly #writers = new Map<Job, Promise<Job[]>>();
  /** By connection and source: the source, and the tables beneath it if it is a view. Empty if it does not exist. */
  readonly #reads = new Map<string, Promise<TableName[]>>();

  constructor(entries: readonly Entry[], connections: Connections) {
    this.#jobs = entries.flatMap((entry) => ("job" in entry ? [entry.job] : []));
    this.#connections = connections;
  }

  /** The answers of one `Order` agree with each other, so jobs that wait by it cannot wait in a circle. */
  order(): Order {
    const answers = new Map<Job, Promise<Job[]>>();
    return async (job) => {
      const [sources, all] = [new Map<Job, Job[]>(), new Map<Job, Job[]>()];
      const reached = new Set([job]);
      for (const each of reached) {
        const writers = await once(answers, each, () => this.#writersOf(each));
        const upstreams = [...new Set([...writers, ...this.#named(each)])];
        sources.set(each, writers);
        all.set(each, upstreams);
        for (const upstream of upstreams) reached.add(upstream);
      }
      const cycle = pathBetween(sources, job, job);
      if (cycle) throw cycleError(cycle.map(({ name }) => name));
      return (all.get(job) ?? []).filter((other) => sources.get(job)?.includes(other) || !pathBetween(all, other, job));
    };
  }

  /** The names of the jobs whose source this one writes, and of theirs in turn. */
  async followersOf(job: Job): Promise<string[]> {
    const writers = await Promise.all(this.#jobs.map(async (each) => [each, await this.#writersOf(each)] as const));
    const edges = new Map(writers);
    return this.#jobs.filter((each) => each !== job && pathBetween(edges, each, job)).map(({ name }) => name);
  }

  async homesOf(job: Job): Promise<UpstreamHomes> {
    const homeOf = async ({ name, connection }: Job): Promise<[string, Target][]> => {
      const { target } = await this.#connections.database(connection);
      return target ? [[name, target]] : [];
    };
    return {
      source: (await this.#connections.sourceOf(job)).target,
      writers: async () => new Map((await Promise.all((await this.#writersOf(job)).map(homeOf))).flat()),
    };
  }

  #named({ dependsOn = [] }: Job): Job[] {
    return dependsOn.flatMap((name) => this.#jobs.filter((other) => other.name === name));
  }

  /** While the database cannot tell, the job files decide. */
  #writersOf(job: Job): Promise<Job[]> {
    if (this.#jobs.length < 2) return Promise.resolve([]);
    return once(this.#writers, job, () =>
      this.#findWriters(job).catch((error: unknown) => {
        this.#forget(job);
        if (!(error instanceof TidemarkError)) throw error;
        return this.#named(job).filter((other) => writesLike(other, [job.source.table]).length > 0);
      }),
    );
  }

  #forget(job: Job): void {
    this.#writers.delete(job);
    this.#reads.delete(sourceKey(job));
  }

  async #findWriters(job: Job): Promise<Job[]> {
    const { connection, table } = job.source;
    const owners = (await this.#connections.sourceOf(job)).target?.owners;
    if (!owners || table.catalog !== undefined) return [];
    const reads = await once(this.#reads, sourceKey(job), () =>
      this.#limiter.run(connection, {}, () => owners.withBaseTables([table])),
    );
    // What is found for a source that does not exist yet is partly a guess, so it is not kept.
    if (reads.length === 0) this.#forget(job);
    const writers = new Set<Job>();
    for (const other of this.#jobs.filter((each) => each !== job)) {
      for (const written of writesLike(other, reads.length > 0 ? reads : [table])) {
        const isRead = await this.#limiter
          .run(other.connection, {}, () => this.#isRead(other, written, job, reads))
          .catch((error: unknown) => {
            // Another job's database must not stop this one.
            if (error instanceof TidemarkError) return this.#named(job).includes(other);
            throw error;
          });
        if (isRead) writers.add(other);
      }
    }
    return [...writers];
  }

  /** Whether a table that `writer` names is one of the `reads` of `reader`, or will be its source once it exists. */
  async #isRead(writer: Job, written: TableName, reader: Job, reads: readonly TableName[]): Promise<boolean> {
    const here = (await this.#connections.database(writer.connection)).target?.owners;
    const there = (await this.#connections.sourceOf({ ...writer, source: reader.source })).target?.owners;
    if (!here) return false;
    const { table } = await here.locate(written);
    if (reads.length > 0)
      return reads.map(formatTableName).includes(formatTableName(table)) && isSamePlace(here, there, table);
    const { schema = table.schema } = reader.source.table;
    if (schema?.toLowerCase() !== table.schema?.toLowerCase()) return false;
    // Doris tells two connections apart by the table itself, so until that exists the name must do.
    return (await isSamePlace(here, there, table)) || (await here.placeOf(table)) === undefined;
  }
}

/** Starts `work` on each job once it has ended for the jobs that must go before. Their failure does not stop it. */
export function inOrder<T>(entries: readonly Entry[], order: Order, work: (entry: Entry) => Promise<T>): Promise<T>[] {
  const started = new Map<Job, Promise<T>>();
  return entries.map((entry) => {
    if ("error" in entry) return work(entry);
    const result = order(entry.job).then(async (upstreams) => {
      await Promise.allSettled(upstreams.flatMap((upstream) => started.get(upstream) ?? []));
      return work(entry);
    });
    started.set(entry.job, result);
    return result;
  });
}
