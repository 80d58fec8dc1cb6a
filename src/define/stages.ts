import { z } from "zod";
import { badJob, describeError, hasCode } from "../errors.js";
import { checkField, columnName, fields, sqlField, suggest } from "./fields.js";
import type { Stage } from "./job.js";
import { LIMITS } from "./limits.js";
import type { QueryTools } from "./rollup.js";
import { fragment, partsOf, type Sql } from "./sql.js";

/** The name becomes part of a table's name. It starts with a letter, because JavaScript reorders numeric keys. */
const STAGE_NAME = new RegExp(String.raw`^[a-z]\w{0,${LIMITS.stageNameLength - 1}}$`, "i");

type Build = (tools: QueryTools<string>) => unknown;

export const queryFunction = z.custom<Build>(
  (value) => typeof value === "function",
  "must be a function. Write ({ bucket, inSpan }) => sql`SELECT …`.",
);

export const stagesSchema = z.record(z.string(), fields({ query: queryFunction, distributeBy: columnName.optional() }));

/** Calls the functions of the stages in order, and then the job's own. */
export function compileQueries(
  query: Build,
  options: z.output<typeof stagesSchema> = {},
): { query: Sql; stages: Stage[] } {
  const names = Object.keys(options);
  checkNames(names);
  const stages = Object.entries(options).map(([name, { query: build, distributeBy }], index) => ({
    name,
    query: buildQuery(`stages.${name}.query`, build, names.slice(0, index), names),
    distributeBy,
  }));
  const last = buildQuery("query", query, names, names);
  const parts = [...stages.map((stage) => stage.query), last].flatMap(partsOf);
  const unread = names.find((name) => !parts.some((part) => part.type === "stage" && part.name === name));
  if (unread) {
    throw badJob(`no query reads the stage "${unread}"`, `Write FROM \${stages.${unread}} in one, or remove it.`);
  }
  return { query: last, stages };
}

function checkNames(names: readonly string[]): void {
  if (names.length > LIMITS.stages) throw badJob(`it has ${names.length} stages`, `Keep to ${LIMITS.stages}.`);
  for (const [index, name] of names.entries()) {
    if (!STAGE_NAME.test(name)) {
      throw badJob(
        `stages: "${name}" is not a stage name`,
        `Use up to ${LIMITS.stageNameLength} letters, digits and "_", a letter first.`,
      );
    }
    const twin = names.slice(0, index).find((other) => other.toLowerCase() === name.toLowerCase());
    if (twin) throw badJob(`stages: "${twin}" and "${name}" differ only by letter case`, "Rename one.");
  }
}

function buildQuery(field: string, build: Build, earlier: readonly string[], all: readonly string[]): Sql {
  const stage = (name: string): Sql => {
    if (earlier.includes(name)) return fragment({ type: "stage", name });
    if (all.includes(name)) throw badJob(`the stage "${name}" is not filled yet`, "Move it above this one.");
    throw badJob(`there is no stage "${name}"`, all.length > 0 ? suggest(name, all) : 'Add it to "stages".');
  };
  let built: unknown;
  try {
    built = build({
      bucket: (column) => fragment({ type: "bucket", column }),
      inSpan: (column) => fragment({ type: "inSpan", column }),
      // A plain object would give undefined for a misspelt name, and the message could not say which.
      stages: new Proxy({}, { get: (_, name) => (typeof name === "string" ? stage(name) : undefined) }),
    });
  } catch (error) {
    if (hasCode(error, "BAD_JOB")) throw badJob(`${field}: ${error.message}`, error.hint ?? "Mend the function.");
    throw badJob(`${field}: ${describeError(error)}`, "Mend the function.");
  }
  return checkField(field, sqlField, built);
}
