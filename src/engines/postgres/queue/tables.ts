import type { TableName } from "../../../define/job.js";
import type { QueueJob } from "../../../define/queue-job.js";
import { badJob } from "../../../errors.js";
import { hash } from "../../../hash.js";
import { traitsOf } from "../../../measures/traits.js";
import type { Level } from "../../../plan/level.js";
import { type Axis, integerAxis, TIME_UNITS } from "../../../time/axis.js";
import { DAY } from "../../../time/duration.js";
import { ALL_TIME } from "../../../time/span.js";
import { Zone } from "../../../time/zone.js";
import type { Claim } from "../../ownership.js";
import type { QueueLevel, QueueOptions, QueueTables, QueueTurn } from "../../queue.js";
import { misfit } from "../../sql/fit.js";
import { belongsTo, type Field } from "../../sql/fields.js";
import type { Layout, Slot } from "../../sql/layout.js";
import { type Query, sqlReader } from "../../sql/reader.js";
import { signatureOf } from "../../sql/signature.js";
import { timeChecks } from "../../sql/time-checks.js";
import { blameAlteredTable } from "../../sql/watch.js";
import { type Bound, postgresCatalog, type Server } from "../catalog.js";
import { changes, missingIdentities } from "../ddl.js";
import { id, literal, postgresDialect, tableId } from "../dialect.js";
import { checkIdentities, recordIdentities } from "../ownership/identity.js";
import { lockTables } from "../ownership/owners.js";
import { addMissingBins } from "../schema/digest-bins.js";
import { ask, type Driver, queryOn, readClock, settings } from "../session/driver.js";
import { openServer } from "../tables.js";
import { type JobLock, withLock } from "../write/lock.js";
import {
  bindQueue,
  type BoundQueue,
  createDeadLetters,
  hasColumn,
  nameOf,
  refuseSideEffect,
  selectSideEffect,
} from "./bind.js";
import { betweenRollups } from "./between.js";
import { addBlankColumn, blankColumn, blankSpans } from "./blank.js";
import { drain, type Scan } from "./drain.js";
import { extentOf, fill, withOrigins } from "./fill.js";
import { drainStatement } from "./statements.js";

/** Batches are cut by address, so a scan must run in that order. And the planner cannot tell how big a batch is. */
const SCANS = ["synchronize_seqscans = off", "max_parallel_workers_per_gather = 0", "enable_sort = off"];

/** A batch is held once and read by each rollup. It would spill to disk at the usual 4 MB. */
const MEMORY = `SELECT set_config('work_mem', '32MB', true)
  WHERE pg_size_bytes(current_setting('work_mem')) < pg_size_bytes('32MB');`;

export async function queueTables(driver: Driver, job: QueueJob, options: QueueOptions = {}): Promise<QueueTables> {
  const { server, sketches } = await openServer(driver);
  const query: Query = (sql) => ask(driver, sql);
  const catalog = postgresCatalog(driver, server);
  const bound = await bindQueue(job, postgresDialect(sketches), catalog, driver.state, options);
  const queue = await withOrigins(bound, catalog, query, options.stored);
  const { zone, table, from, watch } = queue.source;
  const distributed = `SELECT 1 AS found FROM pg_dist_partition WHERE logicalrelid = ${literal(tableId(table.name))}::regclass`;
  // On a Citus coordinator a distributed table looks empty, so it would never be drained.
  if (server.installed.includes("citus") && (await query(distributed)).length > 0) {
    const fault = `the queue "${nameOf(table.name)}" is managed by Citus, so its rows lie in shards`;
    throw badJob(fault, "Use a local table.");
  }
  const targets = queue.rollups.map(({ levels }) => levels[0].table);
  const identities = await missingIdentities(query, targets);
  const upgrades = queue.rollups.flatMap((rollup) => addMissingBins(rollup));
  const sideEffect = selectSideEffect(table.name);
  refuseSideEffect(table.name, (await query(`SELECT ${sideEffect} AS effect`))[0]?.effect);
  const configure = [settings(zone, job.timeout), MEMORY, ...SCANS.map((setting) => `SET LOCAL ${setting};`)].join(" ");
  const check = `${checkIdentities(driver.state, [...targets, queue.deadLetters.table])} UNION ALL ${watch.select}`;
  return {
    zone,
    levels: queue.rollups.map(levelOf),
    table: nameOf(table.name),
    deadLetters: nameOf(queue.deadLetters.table),
    sourceTable: table.name,
    timeChecks: timeChecks(
      queue.rollups.find(({ levels }) => levels[0].time) ?? (queue.rollups[0] as Bound),
      (sql) => ask(driver, sql, job.timeout),
      () => readClock(driver),
    ),
    claims: claimsOf(queue),
    upgrades,
    changes: () => [...upgrades, ...identities, ...queueChanges(queue, server)],
    erasure: async (keys) => (await import("../erasure.js")).queueErasure(driver, catalog, queue, keys),
    compare: betweenRollups(queue, (sql) => ask(driver, `${settings(zone, job.timeout)} ${sql}`, job.timeout)).compare,
    explain(now) {
      const spans = [{ from: now - DAY, to: now + DAY }];
      return drainStatement(queue, { part: { from, only: [] }, first: "(0,1)", last: "(0,1)", spans });
    },
    turn: (work, waitMs) =>
      withLock(driver, { job: job.name, waitMs, settings: configure, read: sideEffect, check }, (lock) => {
        // A foreign key or a trigger may be added while a runner is draining.
        refuseSideEffect(table.name, lock.read);
        return work(createTurn(queue, lock));
      }).catch((error: unknown) => blameAlteredTable(watch, error)),
  };
}

function claimsOf({ rollups, source, deadLetters }: BoundQueue): Claim[] {
  const claim = (role: Claim["role"], table: TableName, exists: boolean) => ({
    role,
    table,
    exists,
    name: nameOf(table),
  });
  return [
    ...rollups.map(({ levels: [{ table, existing }] }) => claim("target", table, existing !== undefined)),
    claim("queue", source.table.name, true),
    claim("dead-letter table", deadLetters.table, deadLetters.exists),
  ];
}

function levelOf({ job, source, levels: [layout] }: Bound): QueueLevel {
  const { calendar, signature, existing, values, fed = [] } = layout;
  // An ordinary job recomputes its history when its source's time changes. A queue cannot, so that is a new key.
  const keyWith = (key: string, unit: string | undefined): string =>
    hash([key, layout.time ? [source.time?.name, unit] : null]);
  return {
    name: nameOf(layout.table),
    calendar,
    input: undefined,
    origin: layout.origin,
    fed,
    signature: { ...signature, key: keyWith(signature.key, job.source.timeUnit) },
    keysByTimeType(former) {
      const { family } = former?.types[former.time ?? ""] ?? {};
      const zone = former?.zone === undefined ? source.zone : Zone.named(former.zone);
      const units = family === "integer" ? TIME_UNITS : [undefined];
      return units.map((unit) => {
        const isZoned = family === "wall" || family === "date";
        const axis: Axis = unit ? integerAxis(unit, zone) : isZoned ? { type: family, zone } : { type: "instant" };
        const time = source.time && { ...source.time, axis };
        return keyWith(signatureOf(job, job.targets[0], { ...source, time }).key, unit);
      });
    },
    exists: existing !== undefined,
    held: values.filter(({ exists, field }) => exists && !field.isState).map(({ field }) => field.name),
  };
}

function createTurn(queue: BoundQueue, lock: JobLock): QueueTurn {
  const { job } = queue;
  const query = queryOn(lock.connection, job.timeout);
  const rollupOf = (level: Level): Bound =>
    queue.rollups.find(({ levels }) => nameOf(levels[0].table) === level.name) as Bound;
  return {
    ...betweenRollups(queue, query),
    clock: lock.clock,
    progress: lock.progress,
    recordIdentities: (tables) => recordIdentities(query, queue.state, tables),
    exclusion: { lockTables: (written, read) => lockTables(query, queue.state, written, read) },
    async alter(statements) {
      for (const statement of statements) await query(statement);
    },
    async checkAdopted(level) {
      const [layout] = rollupOf(level).levels;
      for (const { name, field } of layout.values.filter((slot) => slot.exists && !slot.field.isState)) {
        const held = stateOf(layout, field).filter(({ exists }) => exists);
        // A digest merges without the bins beside it.
        const digests = held.filter((slot) => slot.field.merge === "digest");
        const state = field.builtIn && digests.length > 0 ? digests : held;
        if (!field.measure || state.length === 0) continue;
        // A count of no values is 0, and has no sketch. A nested measure may be NULL where the whole is not.
        const hasValue = `${id(name)} ${traitsOf(field.measure).final === "count" ? "> 0" : "IS NOT NULL"}`;
        const columns = state.map((slot) => id(slot.name)).join(", ");
        const lacks = field.builtIn ? `num_nulls(${columns}) > 0` : `num_nonnulls(${columns}) = 0`;
        const rows = await query(
          `SELECT 1 AS found FROM ${tableId(layout.table)} WHERE ${hasValue} AND ${lacks} LIMIT 1`,
        );
        if (rows.length > 0)
          throw cannotMerge(layout, name, `has rows with no ${state.map((slot) => `"${slot.name}"`).join(" or ")}`);
      }
    },
    fill: (level) => fill(rollupOf(level), query),
    async contents(level) {
      const rollup = rollupOf(level);
      const [layout] = rollup.levels;
      const extent = await extentOf(rollup, query, layout);
      const asked = !layout.existing && extent && { level: layout, spans: [extent] };
      return { extent, count: asked ? (await sqlReader(rollup, query).totals(asked, "stored")).count : undefined };
    },
    blanks: (level) => blankSpans(rollupOf(level), query),
    drain: (from) => drain(queue, query, from as Scan | undefined),
    anchor(level, now) {
      const rollup = rollupOf(level);
      const past = { from: ALL_TIME.from, to: level.calendar.next(now) };
      return sqlReader(rollup, query).probe(rollup.levels[0], "last", past);
    },
    async deadLetters() {
      const { table } = queue.deadLetters;
      const [row] = await query(`SELECT count(*) AS n FROM ${tableId(table)} WHERE job = ${literal(job.name)}`);
      return Number(row?.n);
    },
    save: (progress) => lock.save(progress),
  };
}

function queueChanges({ rollups, deadLetters }: BoundQueue, server: Server): string[] {
  const targets = rollups.flatMap((rollup) => [...changes(rollup, server), ...fit(rollup)]);
  return [...new Set(targets), ...(deadLetters.exists ? [] : [createDeadLetters(deadLetters)])];
}

/** What merging asks of an existing target, beyond what a replace does. */
function fit(rollup: Bound): string[] {
  const [layout] = rollup.levels;
  if (!layout.existing) return [];
  const alter = `ALTER TABLE ${tableId(layout.table)}`;
  const rounding = layout.values.find(({ isLossy }) => isLossy);
  if (rounding) {
    throw misfit(
      layout,
      `holds "${rounding.name}" as ${rounding.type}, which would round it at every batch`,
      `Run: ${alter} ALTER ${id(rounding.name)} TYPE ${rounding.field.type};`,
    );
  }
  return layout.values
    .filter(({ field }) => !field.isState)
    .flatMap(({ exists, field }) => {
      const [{ name }, state] = [field, stateOf(layout, field)];
      const lacking = exists && state.find((slot) => !slot.exists);
      if (lacking) throw cannotMerge(layout, name, `has no column "${lacking.name}"`);
      if (exists) return [];
      // Shared state may stay, since the new measure reads it only in buckets that start from now on.
      const own = state.filter((slot) => !slot.field.sharedBy);
      const left = [...own.map((slot) => slot.name), blankColumn(name)].find((column) => hasColumn(layout, column));
      if (left) throw misfit(layout, `has "${left}" from an earlier measure`, `Run: ${alter} DROP ${id(left)};`);
      if (Buffer.byteLength(blankColumn(name)) > rollup.dialect.maxNameBytes) {
        throw badJob(`the name "${blankColumn(name)}" is longer than this database allows`, "Shorten the measure's.");
      }
      return addBlankColumn(layout, name);
    });
}

function stateOf({ values }: Layout, { measure }: Field): Slot[] {
  return values.filter(({ field }) => field.isState && belongsTo(field, measure));
}

function cannotMerge(layout: Layout, measure: string, why: string): Error {
  return misfit(
    layout,
    `${why}, so the measure ${measure} cannot be merged`,
    "Give the measure a new name, or name a new target.",
  );
}
