// Finds the jobs that write a job's source, from what the source's database stores, and reads their progress.
import { formatTableName, type TableName } from "../../define/job.js";
import { isNamed, namesUsedByView } from "../../define/named-columns.js";
import type { Tables, Target } from "../../engines/engine.js";
import { hasCode, TidemarkError } from "../../errors.js";
import type { Link } from "../../plan/dependency-state.js";
import { activeProgress, owns } from "../../plan/ownership.js";
import type { Progress } from "../../plan/progress.js";
import { isResetSince } from "../../plan/rewrites.js";
import { columnsOf, type Look, type Looks, nameOfKey } from "../../plan/upstream.js";
import type { JobEngine, UpstreamHomes } from "../ownership/job-engine.js";

function levelOf({ levels, tables }: Progress, table: TableName): string | undefined {
  const name = formatTableName(table);
  return Object.keys(levels).find((level) => (tables ? tables[level] === name : [name, table.name].includes(level)));
}

function cannotRead(job: string, error: unknown): never {
  if (!hasCode(error, "FAILED", "BAD_JOB")) throw error;
  throw new TidemarkError("FAILED", `it follows the job "${job}", whose progress cannot be read: ${error.message}`, {
    hint: "Let the user of the source's connection read the table of progress there.",
    cause: error,
  });
}

async function search(home: Target, source: TableName): Promise<Look[]> {
  const tables = await home.owners.withBaseTables([source]);
  if (tables.length === 0) return [];
  const looks = [...(await home.owners.progressNaming(tables, []))].flatMap(([job, upstream]): Look[] => {
    if (!activeProgress(upstream)) return [];
    const windows = new Map(Object.entries(upstream.rewrites?.windows ?? {}));
    const owned = tables.filter((table) => owns(upstream, table));
    const window = Math.max(0, ...owned.map(({ name }) => windows.get(name.toLowerCase()) ?? 0));
    return owned.flatMap((table) => {
      const level = levelOf(upstream, table);
      const link = { job, table, window, ...(upstream.elsewhere && { isElsewhere: true as const }) };
      return level === undefined ? [] : [{ link: { ...link, level }, upstream }];
    });
  });
  const others = tables.filter((table) => !looks.some(({ upstream }) => owns(upstream, table)));
  const names: string[] = [];
  for (const view of looks.length > 0 ? others : []) names.push(...namesUsedByView(await home.owners.viewQuery(view)));
  return looks.map((look) => {
    const viewed = columnsOf(look, undefined).flatMap(({ name }) => (isNamed(name, names) ? [name.toLowerCase()] : []));
    return viewed.length > 0 ? { ...look, link: { ...look.link, viewed } } : look;
  });
}

/** The project's own connection to an upstream has the rights to read its progress. Only a standby's is as old as its rows. */
function homeOf(
  homes: UpstreamHomes,
  writers: ReadonlyMap<string, Target>,
  job: string,
  isStandby: boolean,
): Target | undefined {
  return (isStandby ? undefined : writers.get(nameOfKey(job))) ?? homes.source;
}

/** Undefined if the table is no longer that job's. */
async function readLink(home: Target | undefined, link: Link): Promise<Look | undefined> {
  const reading = link.isElsewhere
    ? home?.owners.progressNaming([link.table], []).then((all) => all.get(link.job))
    : home?.state.read(link.job);
  const upstream = activeProgress(await reading?.catch((error: unknown) => cannotRead(link.job, error)));
  return upstream && levelOf(upstream, link.table) === link.level ? { link, upstream } : undefined;
}

/** The progress of the upstreams that a job is known to have, without those that have gone. */
export async function readLinks(engine: JobEngine, progress: Progress, isStandby: boolean): Promise<Look[]> {
  const { upstreams: homes } = engine;
  const { links = [] } = progress.following ?? {};
  if (!homes || links.length === 0) return [];
  const writers = await homes.writers();
  const looks: Look[] = [];
  for (const link of links) {
    const look = await readLink(homeOf(homes, writers, link.job, isStandby), link);
    if (look) looks.push(look);
  }
  return looks;
}

/**
 * The progress of a job's upstreams. It sends nothing for a job that is known to have none, unless `searches` is set.
 * `known` is the job's own progress, from before this call.
 */
export async function lookUpstream(
  engine: JobEngine,
  tables: Tables,
  known: Progress,
  searches: boolean,
): Promise<Looks | undefined> {
  const { upstreams: homes } = engine;
  if (!homes) return undefined;
  const { following } = known;
  const isStandby = tables.replay !== undefined;
  const writers = await homes.writers();
  if (!searches && following && following.source === known.source) {
    const looks = await readLinks(engine, known, isStandby);
    // A rolling view that was made again may read another level.
    const isSame = looks.every(
      ({ link, upstream }, index) => !isResetSince(upstream, following.links[index]?.seen ?? 0, link.window > 0),
    );
    const hasAll = [...writers.keys()].every((name) => looks.some(({ link }) => nameOfKey(link.job) === name));
    if (looks.length === following.links.length && isSame && hasAll) return { looks, known };
  }
  const expected = [...writers.keys(), ...(following?.links ?? []).map(({ job }) => job)];
  const found = new Map<string, Look>();
  for (const home of new Set([...(isStandby ? [] : writers.values()), homes.source])) {
    const looks = await (home ? search(home, tables.sourceTable) : Promise.resolve([])).catch((error: unknown) => {
      // A user who may only read the source cannot tell whether a job writes it.
      const [job] = found.size === 0 ? expected : [];
      if (job !== undefined) return cannotRead(job, error);
      if (hasCode(error, "FAILED", "BAD_JOB")) return [];
      throw error;
    });
    for (const look of looks)
      if (!found.has(formatTableName(look.link.table))) found.set(formatTableName(look.link.table), look);
  }
  return { looks: [...found.values()], known };
}
