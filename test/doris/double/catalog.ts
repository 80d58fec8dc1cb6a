import { DateTime, type DateTimeUnit } from "luxon";
import type { Clock } from "./clock.js";
import { refuse } from "./errors.js";
import { sameName } from "./expressions.js";
import type { Expression, Query } from "./parser.js";
import type { Type } from "./types.js";

export interface Column {
  name: string;
  type: Type;
  nullable: boolean;
  default?: Expression;
  comment?: string;
}

export interface Partition {
  id: number;
  name: string;
  version: number;
  changedAt: number;
  range?: [from: string, to: string];
  /** Loads skip its rows, without an error. */
  isImmutable?: boolean;
  /** Its `replication_allocation`, if that is not the table's. */
  replicas?: string;
}

export interface Schema {
  columns: Column[];
  unique: boolean;
  /** The key is this many leading columns. */
  keyLength: number;
  sequenceColumn?: number;
  /** With no unit, each value has a partition. */
  partitionBy?: { column: number; unit?: DateTimeUnit };
  distribution: string;
  comment?: string;
  properties: Record<string, string>;
}

export interface Table extends Schema {
  kind: "table";
  database: string;
  name: string;
  /** The MariaDB table. Its columns are c0, c1 and so on, `deleted` and `row_key`. */
  storage: string;
  /** By the start of their range. */
  partitions: Map<string, Partition>;
  /** Set while an INSERT OVERWRITE runs. */
  temporary?: Partition[];
  dropped?: boolean;
  /** Settles when every load committed so far is visible. */
  published: Promise<unknown>;
}

export interface View {
  kind: "view";
  database: string;
  name: string;
  definedIn: string | undefined;
  query: Query;
  text: string;
  columnNames: string[] | undefined;
  columns: Column[];
}

export function columnIndex(columns: Column[], name: string): number {
  const index = columns.findIndex((column) => sameName(column.name, name));
  return index >= 0 ? index : refuse(`Unknown column '${name}': it is not found in table`);
}

/** The range of the automatic partition that holds a time. */
export function rangeOf({ partitionBy, columns }: Schema, time: string): Partition["range"] {
  if (!partitionBy) return undefined;
  if (!partitionBy.unit) return [time, time];
  const format = columns[partitionBy.column].type.name === "date" ? "yyyy-MM-dd" : "yyyy-MM-dd HH:mm:ss";
  const from = DateTime.fromSQL(time, { zone: "UTC" }).startOf(partitionBy.unit);
  return [from.toFormat(format), from.plus({ [partitionBy.unit]: 1 }).toFormat(format)];
}

/** All of them, if none is named. */
export function partitionsNamed(table: Table, names: string[] | undefined): Partition[] {
  const all = [...table.partitions.values()];
  const named = (name: string) => all.find((each) => each.name === name) ?? refuse(`Unknown partition '${name}'`);
  return names?.map(named) ?? all;
}

/** MariaDB's condition for the rows of some partitions. */
export function rowsOf({ partitionBy, partitions: all }: Table, partitions: Partition[]): string {
  if (!partitionBy || partitions.length === all.size) return "TRUE";
  const column = `c${partitionBy.column}`;
  const each = partitions.map(({ range = [] }) => `${column} >= '${range[0]}' AND ${column} < '${range[1]}'`);
  return `(${each.join(" OR ")})`;
}

/** Every name a client uses lives here and nowhere in MariaDB, which keeps each double's names private. */
export class Catalog {
  /** One in an external catalog is under `catalog.database`. */
  readonly databases = new Map<string, Map<string, Table | View>>();
  private readonly clock: Clock;
  private lastId = 10_000;

  constructor(clock: Clock) {
    this.clock = clock;
  }

  nextId(): number {
    return ++this.lastId;
  }

  database(name: string): Map<string, Table | View> {
    return this.databases.get(name) ?? refuse(`Unknown database '${name}'`);
  }

  qualify(path: string[], current: string | undefined): { database: string; name: string } {
    const [name, database = current, catalog = "internal", ...more] = path.toReversed();
    if (!more.length && [...this.databases.keys()].some((known) => known.startsWith(`${catalog}.`)))
      return { database: `${catalog}.${database}`, name };
    if (catalog !== "internal" || more.length) refuse(`Unknown catalog '${path[0]}'`);
    return { database: database ?? refuse("No database selected"), name };
  }

  get(path: string[], current: string | undefined): Table | View {
    const { database, name } = this.qualify(path, current);
    return this.database(database).get(name) ?? refuse(`Table [${name}] does not exist in database [${database}].`);
  }

  table(path: string[], current: string | undefined): Table {
    const found = this.get(path, current);
    return found.kind === "table" ? found : refuse(`Table[${found.name}] is not an OLAP table`);
  }

  all(): (Table | View)[] {
    return [...this.databases.values()].flatMap((database) => [...database.values()]);
  }

  addPartition(table: Table, range: Partition["range"]): Partition {
    const name = range ? `p${range[0].replace(/\D/g, "").padEnd(14, "0")}` : table.name;
    const partition = { id: this.nextId(), name, version: 1, changedAt: this.clock.now(), range };
    table.partitions.set(range?.[0] ?? "", partition);
    return partition;
  }

  touch(partitions: Iterable<Partition>): void {
    for (const partition of partitions) {
      partition.version++;
      partition.changedAt = this.clock.now();
    }
  }
}
