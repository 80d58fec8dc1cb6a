/** A statement as it was received. */
export interface Received {
  sql: string;
  /** Such as "select", "insert", "set", "create table" or "show partitions"; "unknown" if it did not parse. */
  kind: string;
  /** `database.table`, for a statement about one table and for a SELECT's first table. */
  table?: string;
  label?: string;
  frontEnd: number;
  connectionId: number;
  /** Set once it has failed. */
  error?: string;
}

/** Holds statements until it is released. */
export interface Gate {
  /** Settles when a statement first arrives. */
  reached: Promise<void>;
  release: () => void;
  /** What the double calls. */
  wait: () => Promise<void>;
}

export function gate(): Gate {
  let arrive!: () => void;
  let release!: () => void;
  const reached = new Promise<void>((resolve) => {
    arrive = resolve;
  });
  const released = new Promise<void>((resolve) => {
    release = resolve;
  });
  const wait = () => {
    arrive();
    return released;
  };
  return { reached, release, wait };
}

/**
 * The moments in a statement's life.
 * - start: it has not begun, so it holds no label, has no timeout and cannot be killed.
 * - running: it has read its snapshot. A load holds its label, as PREPARE.
 * - swap: an INSERT OVERWRITE's label is VISIBLE, and its partitions are not swapped in yet.
 * - reply: it has succeeded.
 */
export type Moment = "start" | "running" | "swap" | "reply";

/** At any one moment the order is cut, hold, fail. */
export interface Fault {
  /** The text after `detailMessage = `. */
  fail?: string;
  /** "start" by default. */
  failAt?: Moment;
  /** At "start" the statement is lost, unless it is also held there. At "running" a load goes on by default. */
  cut?: Moment;
  hold?: Partial<Record<Moment, Pick<Gate, "wait">>>;
  /** The load commits and says COMMITTED at once, but it and later loads of its table stay unseen until then. */
  visibleAfter?: Pick<Gate, "wait">;
}

export type Hook = (statement: Received) => Fault | undefined | void;

/** Fields that must be equal, a pattern for the SQL, or a test. */
export type Match = Partial<Received> | RegExp | ((statement: Received) => boolean);

export function matches(match: Match, statement: Received): boolean {
  if (match instanceof RegExp) return match.test(statement.sql);
  if (typeof match === "function") return match(statement);
  return Object.entries(match).every(([field, value]) => statement[field as keyof Received] === value);
}
