import type { Change } from "./changes.js";
import type { FedColumn, Level } from "./level.js";
import type { Inputs, InputType, Progress, Signature } from "./progress.js";

/** Columns of a table that take the types which the job now gives. */
export interface Widening {
  readonly columns: readonly string[];
  /** What their zoneless times are in. */
  readonly zone: string | undefined;
}

/** What a level's table needs because the source's columns have other types. */
export interface Retyping {
  readonly changes: readonly Change[];
  /** Done in place, unless the level `needsRebuild`. */
  readonly widening: Widening;
  readonly needsRebuild: boolean;
  readonly isTimeRetyped: boolean;
  /** Measures whose stored state cannot be merged with that of new rows. */
  readonly restarted: readonly string[];
}

/** How `Inputs.types` names a column of the source. An expression goes by what it gives. */
export function columnInput(name: string): string {
  return `the column "${name}"`;
}

/** Text whose equality and order are not the database's usual ones. */
function hasOwnRules({ type }: InputType): boolean {
  return /citext|bpchar|^character\(| COLLATE /.test(type);
}

function hashesAlike(from: InputType, to: InputType): boolean {
  if (from.family !== to.family) return false;
  const places = ({ type }: InputType): string | undefined => /,\s*(\d+)\)$/.exec(type)?.[1];
  if (from.family === "decimal") return places(from) !== undefined && places(from) === places(to);
  return [from, to].every((each) =>
    each.family === "integer" ? each.type !== "LARGEINT" : each.family === "text" && !hasOwnRules(each),
  );
}

const SORTED_TOGETHER = [
  ["integer", "decimal", "float"],
  ["instant", "wall", "date"],
];

/** False for an epoch and a timestamp, say: `last` could not choose between an old value and a new one. */
export function sortsAlike(from: InputType, to: InputType): boolean {
  if (from.family === "text" && to.family === "text") return !hasOwnRules(from) && !hasOwnRules(to);
  return SORTED_TOGETHER.some((families) => families.includes(from.family) && families.includes(to.family));
}

export function retypingOf({ signature, fed = [] }: Level, stored: Signature): Retyping {
  const before = new Map(Object.entries(stored.reads?.types ?? {}));
  const isRedefined = (entry: string): boolean =>
    Object.hasOwn(signature.measures, entry)
      ? signature.measures[entry] !== stored.measures[entry]
      : signature.key !== stored.key;
  // The type of an expression that the user has edited is part of that edit.
  const isEdited = (input: string): boolean =>
    !input.startsWith(columnInput("").slice(0, -1)) &&
    (signature.rows !== stored.rows ||
      fed.some(
        ({ inputs, measures, name }) =>
          inputs.includes(input) && (measures.length > 0 ? measures : [name.toLowerCase()]).some(isRedefined),
      ));
  const retyped = Object.entries(signature.reads?.types ?? {}).flatMap(([input, to]) => {
    const from = before.get(input);
    return from && from.type !== to.type && !isEdited(input) ? [{ input, from, to }] : [];
  });
  const feeding = ({ inputs }: FedColumn): typeof retyped => retyped.filter(({ input }) => inputs.includes(input));
  const columns = fed.filter((column) =>
    feeding(column).some(({ from, to }) => column.isNarrow || hasOwnRules(from) || hasOwnRules(to)),
  );
  const isRestarted = (column: FedColumn): boolean =>
    feeding(column).some(
      ({ input, from, to }) =>
        (column.orders.includes(input) && !sortsAlike(from, to)) || (column.isEncoded && !hashesAlike(from, to)),
    );
  return {
    changes: retyped.map(({ input, from, to }) => ({ type: "input", name: input, from: from.type, to: to.type })),
    widening: { columns: columns.map(({ name }) => name), zone: stored.reads?.zone },
    needsRebuild: columns.some(({ needsRebuild }) => needsRebuild),
    isTimeRetyped: retyped.some(({ input, from, to }) => input === signature.reads?.time && from.family !== to.family),
    restarted: [...new Set(fed.filter(isRestarted).flatMap(({ measures }) => measures))],
  };
}

export function policyChanges(now: Inputs | undefined, stored: Inputs | undefined): Change[] {
  if (!now || !stored) return [];
  const [after, before] = [new Map(Object.entries(now.policies ?? {})), new Map(Object.entries(stored.policies ?? {}))];
  return [...new Set([...after.keys(), ...before.keys()])]
    .filter((table) => after.get(table) !== before.get(table))
    .map((table) => ({
      type: "policy",
      table,
      how: !before.has(table) ? "new" : after.has(table) ? "changed" : "dropped",
    }));
}

/** Format 1 recorded no inputs, so they are taken as they are first found. */
export function recordInputs(progress: Progress, levels: readonly Level[]): void {
  for (const { name, signature } of levels) {
    const state = progress.levels[name];
    if (state && signature.reads) state.signature = { reads: signature.reads, ...state.signature };
  }
}
