import { signatureOf } from "../../src/engines/sql/signature.js";
import { Calendar } from "../../src/time/calendar.js";
import { nests } from "../../src/time/grain.js";
import { UTC } from "../../src/time/zone.js";

const present = (values) => values.filter((value) => value !== null && value !== undefined);
const sum = (values) => (present(values).length > 0 ? present(values).reduce((a, b) => a + b) : null);
const max = (values) => (present(values).length > 0 ? Math.max(...present(values)) : null);
const MERGES = { count: sum, sum, max };

const keyOf = ({ t, k }) => `${t} ${k}`;
const isIn = (spans, t) => spans.some(({ from, to }) => t >= from && t < to);

/**
 * An engine with no transactions: each save and each replace is durable on its own. Source rows are `{ t, k, v }`.
 * Jobs may group by `k`, and count, sum or take the max of `v`. Any filter stands for `v > 1`.
 */
export class MemoryEngine {
  clock = 0;
  source = [];
  /** Arrays of rows by name. They are replaced, never changed, so a copy of the map is a snapshot. */
  tables = new Map();
  document: string | undefined;

  copy() {
    const { clock, source, tables, document } = this;
    return Object.assign(new this.constructor(), { clock, source: [...source], tables: new Map(tables), document });
  }

  async now() {
    return this.clock;
  }

  async progress() {
    return this.document && JSON.parse(this.document);
  }

  state = {
    read: () => this.progress(),
    amend: async (_job, change) => {
      const progress = await this.progress();
      if (!progress) return undefined;
      change(progress);
      this.store(progress);
      return progress;
    },
  };

  store(progress) {
    this.document = JSON.stringify(progress);
  }

  async bind(job, { suffix = "", levels: rebuilt } = {}) {
    const zone = job.timeZone ?? UTC;
    const levels = [];
    for (const target of job.targets) {
      const { name } = target.table;
      levels.push({
        name,
        table: (rebuilt?.includes(name) ?? true) ? name + suffix : name,
        calendar: new Calendar(target.grain, zone),
        input: levels.findLast(({ calendar }) => nests(calendar.grain, target.grain)),
        signature: signatureOf(job, target, {
          zone,
          table: { name: job.source.table },
          time: { axis: { type: "instant" } },
        }),
      });
    }
    const missing = levels.filter(({ table }) => !this.tables.has(table));
    const reader = this.#reader(job);
    return {
      ...{ job, zone, levels, since: undefined, chunkGoalMs: 1e9, read: reader },
      keyColumns: job.shape.dimensions.map(({ column }) => column),
      schema: { missing, notes: [], changes: () => missing.map(({ table }) => table), views: () => ({}) },
      turn: async (work) =>
        work({ ...reader, ...this.writes(job, levels), clock: this.clock, progress: await this.progress() }),
    };
  }

  writes(job, levels) {
    return {
      begin: async (progress) => this.store(progress),
      save: async (progress) => this.store(progress),
      alter: async (names) => {
        for (const name of names) this.tables.set(name, this.tables.get(name) ?? []);
      },
      replace: async (slice) => {
        const changed = this.#pairs(job, slice).filter(({ differs }) => differs);
        const keys = new Set(changed.map(({ key }) => key));
        const kept = this.tables.get(slice.level.table).filter((row) => !keys.has(keyOf(row)));
        this.tables.set(slice.level.table, [...kept, ...changed.flatMap(({ expected }) => expected ?? [])]);
        const written = changed.flatMap(({ expected }) => expected?.t ?? []);
        return { rows: changed.length, newest: written.length > 0 ? Math.max(...written) : undefined };
      },
      swap: async (keptSuffix) =>
        levels
          .filter(({ name, table }) => name !== table)
          .map(({ name, table }) => {
            const kept = `${name}${keptSuffix}_${this.tables.size}`;
            this.tables.set(kept, this.tables.get(name)).set(name, this.tables.get(table)).delete(table);
            return { name: kept };
          }),
    };
  }

  #reader(job) {
    return {
      bounds: async (probes) =>
        probes.map(([table, end, span]) => {
          const rows = table === "source" ? this.source : this.tables.get(table.table);
          const times = rows.map(({ t }) => t).filter((t) => isIn([span], t));
          return times.length > 0 ? Math[end === "first" ? "min" : "max"](...times) : undefined;
        }),
      compare: async (slice) => {
        const pairs = this.#pairs(job, slice);
        const times = new Set(pairs.filter(({ differs }) => differs || slice.listsAll).map(({ t }) => t));
        const buckets = [...times]
          .sort((a, b) => a - b)
          .map((bucket) => {
            const count = (test) => pairs.filter((pair) => pair.t === bucket && test(pair)).length;
            return {
              bucket,
              compared: count(() => true),
              missing: count(({ stored }) => !stored),
              extra: count(({ expected }) => !expected),
              different: count(({ stored, expected, differs }) => stored && expected && differs),
            };
          });
        return { compared: pairs.length, buckets };
      },
      totals: async (slice, side) => ({ rows: this.#pairs(job, slice).filter((pair) => pair[side]).length }),
      rowCounts: async (table, calendar, spans) => {
        const counts = new Map();
        const rows = table === "source" ? this.source : this.tables.get(table.table);
        for (const { t, n = 1 } of rows.filter((row) => isIn(spans, row.t)))
          counts.set(calendar.floor(t), (counts.get(calendar.floor(t)) ?? 0) + n);
        return counts;
      },
      uncounted: async (future) => this.source.filter(({ t }) => t >= future).length,
      arrivals: async (since) =>
        this.source.filter(({ arrived }) => arrived >= since).map(({ t }) => ({ from: t, to: t + 1 })),
      partitions: async () => [],
    };
  }

  #pairs(job, { level, spans, keys, blankBefore = {} }) {
    const { dimensions, measures } = job.shape;
    const isChosen = ({ t, k }) => isIn(spans, t) && (!keys || keys.k === k);
    const input = level.input
      ? this.tables.get(level.input.table)
      : this.source
          .filter(({ v }) => !job.source.where || v > 1)
          .map(({ t, k, v }) => ({
            ...{ t, k: dimensions.length > 0 ? k : undefined },
            ...Object.fromEntries(measures.map(({ name, type }) => [name, type === "count" ? 1 : v])),
          }));
    const pairs = new Map();
    const pairOf = (row) => {
      const key = keyOf(row);
      if (!pairs.has(key)) pairs.set(key, { key, t: row.t, k: row.k, rows: [] });
      return pairs.get(key);
    };
    for (const row of input.filter(isChosen)) pairOf({ t: level.calendar.floor(row.t), k: row.k }).rows.push(row);
    for (const row of this.tables.get(level.table).filter(isChosen)) pairOf(row).stored = row;
    return [...pairs.values()].map(({ key, t, k, rows, stored }) => {
      const value = ({ name, type }) => (t < blankBefore[name] ? null : MERGES[type](rows.map((row) => row[name])));
      const values = Object.fromEntries(measures.map((measure) => [measure.name, value(measure)]));
      const expected = rows.length > 0 ? { t, k, ...values } : undefined;
      const differs = !stored || !expected || measures.some(({ name }) => (stored[name] ?? null) !== expected[name]);
      return { key, t, stored, expected, differs };
    });
  }
}
