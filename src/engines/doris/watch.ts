import { sqlOf } from "../../define/named-tables.js";
import type { Progress } from "../../plan/progress.js";
import type { Turn } from "../engine.js";
import type { ColumnInfo } from "../sql/dialect.js";
import { type Layout, slotsOf } from "../sql/layout.js";
import type { Query } from "../sql/reader.js";
import type { JobAccess } from "./access.js";
import { wireType } from "./catalog.js";
import { id, tableId } from "./dialect.js";
import { refuseReplaced } from "./ownership/identity.js";
import { refuseHiddenRows } from "./policies.js";
import { batchedProbes } from "./reader.js";

/** A reply tells no text from another, nor from a LARGEINT. A text that is too long fails its load instead. */
const OPAQUE = "opaque";

function onWire({ type, family }: ColumnInfo): string {
  return family === "text" || type === "LARGEINT" ? OPAQUE : type;
}

/** Checks the row policies of the tables that these levels write, replace, or take their history from. */
export function checkTargetPolicies({ query }: JobAccess, levels: readonly Layout[]): Promise<void> {
  const tables = levels.flatMap(({ table, target, origin }) => [table, target, ...(origin ? [origin.table] : [])]);
  return refuseHiddenRows(query, tables);
}

/** As `Scope.beforeWrite`. These checks cost statements of their own, which a turn that writes no table does not pay. */
export function checkBeforeWrite(job: JobAccess): (progress: Progress | undefined) => Promise<void> {
  const { bound, client } = job;
  const tables = bound.levels.flatMap(({ table, target }) => [table, target]);
  return async (progress) => {
    await bound.source.watch.checkPolicies?.();
    await refuseReplaced(client, tables, progress);
    await checkTargetPolicies(job, bound.levels);
  };
}

/**
 * Gives a function that makes a turn check the types of the source's columns before it reads them. That costs no
 * statement: the turn's first probes also select those columns from no rows, and their reply has the types.
 */
export function watchingTurns({ bound, client, settings }: JobAccess): (turn: Turn) => Turn {
  const { watch } = bound.source;
  const text = [...sqlOf(bound.job), ...slotsOf(bound.levels[0]).map(({ field }) => field.fromRows)]
    .join(" ")
    .toLowerCase();
  const tables = (watch.tables ?? []).flatMap(({ name, columns }, index) => {
    const read = columns.filter((column) => column.family !== "other" && text.includes(column.name.toLowerCase()));
    const list = read.map((column, at) => `${id(column.name)} AS type_${index}_${at}`).join(", ");
    const join = `LEFT JOIN (SELECT ${list} FROM ${tableId(name)} LIMIT 0) types_${index} ON TRUE`;
    return read.length > 0 ? [{ read, join }] : [];
  });
  let known = tables.flatMap(({ read }) => read.map(onWire)).join();

  const query: Query = async (sql) => {
    const joined = [`SELECT * FROM (\n${sql}\n) probes`, ...tables.map(({ join }) => join)].join("\n");
    const { rows, fields } = await client.read(joined, settings);
    const types = fields.filter(({ name }) => name.startsWith("type_")).map((field) => wireType(field)?.type ?? OPAQUE);
    // A reply may spell a type in another way than DESC, which has the last word.
    if (types.join() !== known) await watch.check();
    known = types.join();
    return rows;
  };
  const probeAll = batchedProbes(bound, query);

  return (turn) => {
    // The stream of a source in another database checks itself.
    if (bound.remote) return turn;
    let isChecked = false;
    const check = async (): Promise<void> => {
      if (!isChecked) await watch.check();
      isChecked = true;
    };
    return {
      ...turn,
      async bounds(probes) {
        const asked = probes.filter(([, , { from, to }]) => from < to);
        if (isChecked || !probeAll || asked.length === 0) return turn.bounds(probes);
        const found = await probeAll(asked);
        isChecked = true;
        return probes.map((probe) => found[asked.indexOf(probe)]);
      },
      compare: (slice) => check().then(() => turn.compare(slice)),
      replace: (slice) => check().then(() => turn.replace(slice)),
    };
  };
}
