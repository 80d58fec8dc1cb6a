import { formatTableName } from "../../../define/job.js";
import { ok, type Verdict, warning } from "../../findings.js";
import type { CheckContext } from "../../sql/doctor.js";
import { computedRows, renderQuery } from "../../sql/select.js";
import { inlineStages } from "../../sql/stages.js";
import type { PostgresTable } from "../catalog.js";
import { boundedRead, type ForeignScan, foreignScans, isUnbounded, MARK } from "../foreign/plan.js";

/** Reads the plans of a job's queries to see that their bounds reach a foreign source. No row is fetched. */
export async function checkPushdown({ bound, query }: CheckContext<PostgresTable>): Promise<Verdict[]> {
  const { job, source, levels, stages = [] } = bound;
  if (source.table.wrappers.length === 0) return [];
  const timeless = levels.find(({ input, time }) => !input && !time && bound.since === undefined);
  const verdicts = timeless
    ? [
        warning(
          `${timeless.name} has the grain "all", so each refresh reads the whole foreign source`,
          'Unless that is small, use a grain, and build "all" as a level of measures that can be merged.',
        ),
      ]
    : [];
  const [level] = levels;
  if (!source.time || !level.time) return verdicts;
  const spans = [level.calendar.widen(MARK)];
  const own =
    job.shape.type === "query"
      ? inlineStages(source.dialect, stages, job.shape.query, (piece, tables) =>
          renderQuery(piece, source, level.calendar, level.time?.axis, spans, undefined, tables),
        )
      : computedRows(bound, { level, spans });
  const scans = [
    ...(await foreignScans(bound, query, boundedRead(bound, source.time))),
    ...(await foreignScans(bound, query, own)),
  ];
  const unbounded = scans.filter((scan) => isUnbounded(bound, scan));
  const bounds = `bounds on "${source.time.name}"`;
  return [
    ...verdicts,
    unbounded.length === 0
      ? ok(`${bounds} reach the remote server, where that column needs an index`)
      : warning(
          `${bounds} do not reach the server of ${namesOf(unbounded)}, so every tick brings all of its rows over`,
          "Name a column that the foreign table has as it is, in a type that its wrapper can compare. " +
            "In place of a conversion, set source.timeZone or source.timeUnit.",
        ),
  ];
}

function namesOf(scans: readonly ForeignScan[]): string {
  return [
    ...new Set(
      scans.map(
        ({ node }) => node.Relations ?? formatTableName({ schema: node.Schema, name: node["Relation Name"] ?? "" }),
      ),
    ),
  ].join(", ");
}
