import { badJob } from "../../../errors.js";
import { DAY } from "../../../time/duration.js";
import { ALL_TIME } from "../../../time/span.js";
import { Zone } from "../../../time/zone.js";
import { fault, type Verdict } from "../../findings.js";
import type { Adoption } from "../../ownership.js";
import { copyChanging, countChanging } from "../../sql/changing.js";
import type { Query } from "../../sql/reader.js";
import type { Stager } from "../../sql/scratch.js";
import type { JobAccess } from "../access.js";
import { type Bound, DorisCatalog } from "../catalog.js";
import { dorisReader } from "../reader.js";
import { hasEpochColumn } from "../schema/changes.js";
import type { Client } from "../session/client.js";
import { checkJobLoads, checkOldJobs, JOBS_UNSEEN } from "./old-jobs.js";

/** An earlier job probably used from_unixtime(), which follows the server's zone. Tidemark writes such buckets in UTC. */
export async function checkEpochTargets(client: Client, bound: Bound, query: Query): Promise<Verdict[]> {
  if (bound.source.time?.axis.type !== "epoch") return [];
  const adopted = bound.levels.filter((level) => !hasEpochColumn(level) && level.time?.axis.type === "wall");
  if (adopted.length === 0) return [];
  const zone = Zone.named(await new DorisCatalog(client).zone());
  if ([Date.now(), Date.now() - 182 * DAY].every((time) => zone.offset(time) === 0)) return [];
  const verdicts: Verdict[] = [];
  for (const level of adopted) {
    if ((await dorisReader(bound, query).probe(level, "last", ALL_TIME)) === undefined) continue;
    verdicts.push(
      fault(
        `an earlier job probably wrote the buckets of ${level.name} in ${zone.name}, and those of an epoch source are written in UTC`,
        "Name a new target: the two would be mixed in this one. To keep history that the source has lost, " +
          `copy it into the new table with convert_tz(${level.time?.name}, '${zone.name}', 'UTC').`,
      ),
    );
  }
  return verdicts;
}

export function dorisAdoption({ client, bound, settings, query }: JobAccess, stage: Stager): Adoption {
  return {
    countChanging: async (slice) => Number((await stage(slice, (staged) => query(countChanging(bound, staged))))[0]?.n),
    async copyChanging(slice, copy) {
      await stage(slice, (staged) => client.send(copyChanging(bound, staged, copy), settings));
    },
    async check(names) {
      const levels = bound.levels.filter(({ name, existing }) => existing && names.includes(name));
      if (!levels[0]) return [];
      const taken = { ...bound, levels: [levels[0], ...levels.slice(1)] as const };
      const verdicts = [...(await checkEpochTargets(client, taken, query)), ...(await checkOldJobs(client, taken))];
      const maySeeJobs = !verdicts.some(({ message }) => message.startsWith(JOBS_UNSEEN));
      for (const level of maySeeJobs ? [] : levels) verdicts.push(...(await checkJobLoads(client, level)));
      const error = verdicts.find(({ severity }) => severity === "error");
      // The remedy is written for `doctor`, and ends with a repair that a job being set up does not need.
      if (error?.remedy)
        throw badJob(error.message, error.remedy.replace(/ Then run "tidemark verify.*/, " Then try again."));
      return verdicts.flatMap(({ message, remedy }) => (remedy ? [`Take care: ${message}. ${remedy}`] : []));
    },
  };
}
