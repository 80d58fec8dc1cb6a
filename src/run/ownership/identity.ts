import { formatTableName, type TableName } from "../../define/job.js";
import type { Claim, Identity, NewIdentity, Owners } from "../../engines/ownership.js";
import { levelsOfFormat1 } from "../../plan/ownership.js";
import type { Progress } from "../../plan/progress.js";
import type { JobTables } from "./claims.js";

/** Whether the tables behind a job's names are the ones that were recorded. */
export interface Identities {
  /** Unset if no table has the name, or if the engine cannot tell. */
  of(table: TableName): Identity | undefined;
  /** What the set-up turn must record. */
  readonly toRecord: readonly NewIdentity[];
  /** Every table that exists is the recorded one. */
  readonly areRecorded: boolean;
}

export async function readIdentities(
  owners: Owners,
  tables: JobTables,
  stored: Progress | undefined,
  claims: readonly Claim[],
): Promise<Identities> {
  const named = [
    ...claims.filter(({ role }) => role === "target" || role === "dead-letter table").map(({ table }) => table),
    // These differ from the targets during a rebuild.
    ...("deadLetters" in tables ? [] : tables.levels.flatMap(({ table }) => table ?? [])),
  ];
  const written = new Map(named.map((table) => [formatTableName(table), table]));
  const inherited: TableName[] = [];
  for (const level of levelsOfFormat1(stored)) inherited.push((await owners.locate(level)).table);
  const found = await owners.identify([...written.values(), ...inherited], stored);
  const of: Identities["of"] = (table) => found.get(formatTableName(table));
  const toRecord = [
    ...[...written.values()].filter((table) => of(table) !== "same"),
    ...inherited.filter((table) => of(table) === "unrecorded" && !written.has(formatTableName(table))),
  ].map((table) => ({ table, isCreated: of(table) === undefined }));
  return { of, toRecord, areRecorded: toRecord.every(({ isCreated }) => isCreated) };
}
