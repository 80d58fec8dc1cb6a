import type { QueueJob } from "../../../define/queue-job.js";
import { hash } from "../../../hash.js";
import { traitsOf } from "../../../measures/traits.js";
import type { Level } from "../../../plan/level.js";
import { DAY } from "../../../time/duration.js";
import { ALL_TIME } from "../../../time/span.js";
import type { Claim } from "../../ownership.js";
import type { QueueLevel, QueueTurn, QueueTables } from "../../queue.js";
import { type Query, sqlReader } from "../../sql/reader.js";
import { PostgresCatalog } from "../catalog.js";
import { id, tableId } from "../dialect.js";
import { ask, type Driver, queryOn } from "../session/driver.js";
import { checkIdentities, recordIdentities } from "../ownership/identity.js";
import type { Hold, JobLocks } from "../write/lock.js";
import { lockTables } from "../ownership/owners.js";
import { missingIdentities } from "../schema/replication.js";
import { settings } from "../session/settings.js";
import { openServer } from "../tables.js";
import { type BoundQueue, type BoundRollup, bindQueue, nameOf } from "./bind.js";
import { cannotMerge, queueChanges } from "./ddl.js";
import { countDeadLetters } from "./dead-letters.js";
import { drain, type Place } from "./drain.js";
import { refuseDistributed } from "./parts.js";
import { refuseSideEffect, selectSideEffect } from "./side-effects.js";
import { drainStatement } from "./statements.js";

/** Batches are cut by address, so a scan must run in that order. And the planner cannot tell how big a batch is. */
const SCANS = ["synchronize_seqscans = off", "max_parallel_workers_per_gather = 0", "enable_sort = off"];

/** A batch is held once and read by each rollup. It would spill to disk at the usual 4 MB. */
const MEMORY = `SELECT set_config('work_mem', '32MB', true)
  WHERE pg_size_bytes(current_setting('work_mem')) < pg_size_bytes('32MB');`;

export async function createQueueWriter(driver: Driver, locks: JobLocks, job: QueueJob): Promise<QueueTables> {
  const { server, dialect } = await openServer(driver);
  const queue = await bindQueue(job, dialect, new PostgresCatalog(driver, server));
  const { zone, table, from } = queue.source;
  const query: Query = (sql) => ask(driver, sql);
  if (server.installed.includes("citus")) await refuseDistributed(query, table.name);
  const targets = queue.rollups.map(({ levels }) => levels[0].table);
  const identities = await missingIdentities(query, targets);
  const sideEffect = selectSideEffect(table.name);
  refuseSideEffect(table.name, (await query(`SELECT ${sideEffect} AS effect`))[0]?.effect);
  const configure = [settings(zone, job.timeout), MEMORY, ...SCANS.map((setting) => `SET LOCAL ${setting};`)].join(" ");
  const beforeCommit = checkIdentities([...targets, queue.deadLetters.table]);
  return {
    zone,
    levels: queue.rollups.map(levelOf),
    table: nameOf(table.name),
    deadLetters: nameOf(queue.deadLetters.table),
    sourceTable: table.name,
    claims: claimsOf(queue),
    changes: () => [...identities, ...queueChanges(queue, server)],
    explain: (now) =>
      drainStatement(queue, {
        part: { from, only: [] },
        first: "(0,1)",
        last: "(0,1)",
        rows: 1,
        isLast: true,
        spans: [{ from: now - DAY, to: now + DAY }],
        hasUnusableTimes: false,
      }),
    turn: (work, waitMs) =>
      locks.hold(job.name, waitMs, { settings: configure, read: sideEffect, beforeCommit }, (hold) => {
        // A foreign key or a trigger may be added while a runner is draining.
        refuseSideEffect(table.name, hold.read);
        return work(createTurn(queue, hold));
      }),
  };
}

function claimsOf({ rollups, source, deadLetters }: BoundQueue): Claim[] {
  const claims = [
    ...rollups.map(
      ({ levels: [{ table, existing }] }) => ({ role: "target", table, exists: Boolean(existing) }) as const,
    ),
    { role: "queue", table: source.table.name, exists: true } as const,
    { role: "dead-letter table", table: deadLetters.table, exists: deadLetters.exists } as const,
  ];
  return claims.map((claim) => ({ ...claim, name: nameOf(claim.table) }));
}

function levelOf({ job, source, levels: [layout] }: BoundRollup): QueueLevel {
  const { calendar, signature, existing, values } = layout;
  // An ordinary job recomputes its history when its source's time changes. A queue cannot, so that is a new key.
  const time = layout.time ? [source.time?.name, job.source.timeUnit] : null;
  return {
    name: nameOf(layout.table),
    calendar,
    input: undefined,
    signature: { ...signature, key: hash([signature.key, time]) },
    exists: existing !== undefined,
    held: values.filter(({ exists, field }) => exists && !field.isState).map(({ field }) => field.name),
  };
}

function createTurn(queue: BoundQueue, hold: Hold): QueueTurn {
  const { job } = queue;
  const query = queryOn(hold.connection, job.timeout);
  const rollupOf = (level: Level): BoundRollup =>
    queue.rollups.find(({ levels }) => nameOf(levels[0].table) === level.name) as BoundRollup;
  return {
    clock: hold.clock,
    progress: hold.progress,
    recordIdentities: (tables) => recordIdentities(query, tables),
    exclusion: { lockTables: (written, read) => lockTables(query, written, read) },
    async alter(statements) {
      for (const statement of statements) await query(statement);
    },
    async checkAdopted(level) {
      const [layout] = rollupOf(level).levels;
      for (const { name, field } of layout.values.filter((slot) => slot.exists && slot.field.isState)) {
        const value = layout.values.find((slot) => slot.field.measure === field.measure)?.name as string;
        // A count of no values is 0, and has no sketch.
        const hasValue = `${id(value)} ${field.measure && traitsOf(field.measure).final === "count" ? "> 0" : "IS NOT NULL"}`;
        const table = tableId(layout.table);
        const rows = await query(`SELECT 1 AS found FROM ${table} WHERE ${hasValue} AND ${id(name)} IS NULL LIMIT 1`);
        if (rows.length > 0) throw cannotMerge(layout, value, `has rows with no "${name}"`);
      }
    },
    drain: (from) => drain(queue, query, from as Place | undefined),
    anchor(level, now) {
      const rollup = rollupOf(level);
      return sqlReader(rollup, query).probe(rollup.levels[0], "last", {
        from: ALL_TIME.from,
        to: level.calendar.next(now),
      });
    },
    async deadLetters() {
      const [row] = await query(countDeadLetters(queue.deadLetters));
      return Number(row?.n);
    },
    save: (progress) => hold.save(progress),
  };
}
