import type { Job, NamedMeasure } from "../define/job.js";
import { hash } from "../hash.js";
import { stateKey } from "../define/shared-state.js";
import { builtInsOf, isBuiltIn, traitsOf } from "../measures/traits.js";
import type { Change } from "./changes.js";
import { policyChanges, retypingOf, type Widening } from "./inputs.js";
import type { BoundJob } from "./level.js";
import type { Progress, Signature } from "./progress.js";

/** How a job's file differs from what its progress was built with. */
export interface DefinitionChange {
  /** Empty when nothing changed. */
  readonly changes: readonly Change[];
  /** The levels whose tables must be rebuilt. */
  readonly rekeyed: readonly string[];
  /** History must be recomputed. */
  readonly newRows: boolean;
  /** The job may now count other rows of the source. */
  readonly newSource: boolean;
  /** Measures that are new or of a new type, so that they have no stored state to merge. */
  readonly addedMeasures: readonly string[];
  /** Measures of the same type as before, whose stored values may now mean something else. */
  readonly editedMeasures: readonly string[];
  /** The `addedMeasures` whose values are as before, and that only lack the state for a rolling view. */
  readonly newlyMerged: readonly string[];
  /** Measures that already have columns, and now need other column types. */
  readonly retyped: readonly string[];
  /** By level: the columns that take a new type in place, because a column of the source has one. */
  readonly widened: ReadonlyMap<string, Widening>;
  /** The `addedMeasures` that are so only because their input has a new type. */
  readonly restarted: readonly string[];
}

const FOR_VIEW = "+view";

/**
 * A measure's type as it is written in a `Signature`. State that was stored under another type is never merged, so the
 * type has a hash of any arguments that decide which state is kept. A rolling view may need more state for a distinct count.
 */
export function signedType(job: Job, measure: NamedMeasure): string {
  const builtIns = builtInsOf(measure);
  const isKeyed = isBuiltIn(measure)
    ? (traitsOf(measure).sharedAs ?? measure.by ?? measure.bounds ?? measure.capacity) !== undefined
    : builtIns.length > 0;
  const key = isKeyed ? `#${hash([...new Set(builtIns.map(stateKey))].sort())}` : "";
  const isForView = job.rollingViews.length > 0 && builtIns.some((each) => traitsOf(each).viewAddsState);
  return measure.type + key + (isForView ? FOR_VIEW : "");
}

function typeOf(hash: unknown): string | undefined {
  return String(hash).split(":")[0];
}

function withoutView(hash: unknown): string {
  return String(hash).replace(FOR_VIEW, "");
}

/** Whether two entries of `Signature.measures` are of one type, so that the values of the first can stand for the second's. */
export function hasSameType(stored: string | undefined, now: string): boolean {
  return typeOf(withoutView(stored)) === typeOf(withoutView(now));
}

/**
 * The measures that have their type as before, and another input, filter or argument. A type with a hash is left out:
 * its state is as it was, or else the type has changed.
 */
export function editedMeasures(stored: Signature["measures"], now: Signature["measures"]): string[] {
  return Object.entries(now)
    .filter(([name, entry]) => hasSameType(stored[name], entry) && withoutView(stored[name]) !== withoutView(entry))
    .filter(([, entry]) => typeOf(entry) !== "column" && !entry.includes("#"))
    .map(([name]) => name);
}

/** The measures whose state the targets may still lack. This needs no look at the tables. */
export function unappliedMeasures(job: Job, { levels, rebuilding }: Progress): string[] {
  const stored = [...Object.values(levels), ...Object.values(rebuilding?.previous ?? {})];
  return (job.shape.type === "measures" ? job.shape.measures : [])
    .filter((each) => stored.some(({ signature }) => typeOf(signature.measures[each.name]) !== signedType(job, each)))
    .map(({ name }) => name);
}

/** By breakdown: the level that it has read so far. */
export function storedInputs({ levels, rebuilding }: Progress): Map<string, string | undefined> {
  const stored = [...Object.entries(rebuilding?.previous ?? {}), ...Object.entries(levels)];
  return new Map(stored.map(([name, { signature }]) => [name, signature.input]));
}

function changedParts(now: Signature | undefined, stored: Signature | undefined): string[] {
  const [after, before] = [now?.parts?.rows, stored?.parts?.rows];
  return after && before ? Object.keys({ ...after, ...before }).filter((part) => after[part] !== before[part]) : [];
}

export function definitionChange(
  { levels, job }: Pick<BoundJob, "levels"> & { readonly job?: Job },
  progress: Progress,
): DefinitionChange {
  const kept = levels.flatMap((level) => {
    const { name, signature } = level;
    const stored = progress.levels[name]?.signature;
    return stored ? [{ name, now: signature, stored, retyping: retypingOf(level, stored) }] : [];
  });
  const [now = {}, stored = {}] = [kept[0]?.now.measures, kept[0]?.stored.measures];
  const noun = (hash: unknown): "column" | "measure" => (typeOf(hash) === "column" ? "column" : "measure");
  const differing = Object.keys(now).filter((name) => stored[name] !== now[name]);
  const retyped = differing
    .filter((name) => Object.hasOwn({ ...stored, ...progress.formerMeasures }, name))
    .filter((name) => kept.some((pair) => pair.now.columns?.[name] !== pair.stored.columns?.[name]));
  const width = ({ columns }: Signature, name: string): number => columns?.[name]?.split(";").length ?? 0;
  // While a `sql` measure did not merge, the state of the measures in it was not kept up.
  const startsMerging = (name: string): boolean =>
    /^(sql|ratio)#/.test(now[name] ?? "") && kept.some((pair) => width(pair.now, name) > width(pair.stored, name));
  const gainsState = (name: string): boolean =>
    retyped.includes(name) && (typeOf(now[name]) === `${typeOf(stored[name])}${FOR_VIEW}` || startsMerging(name));
  const addedMeasures = differing.filter((name) => !hasSameType(stored[name], now[name] as string) || gainsState(name));
  const newlyMerged = addedMeasures.filter((name) => withoutView(now[name]) === stored[name]);
  const restarted = (kept[0]?.retyping.restarted ?? []).filter((name) => !addedMeasures.includes(name));
  const rekeyed = kept
    .filter((pair) => pair.now.key !== pair.stored.key || pair.retyping.needsRebuild)
    .map(({ name }) => name);
  // A new type of the time column can change the hash of the key too, though the job's file is as it was.
  const newKeys = kept
    .filter((pair) => pair.now.key !== pair.stored.key && !pair.retyping.isTimeRetyped)
    .map(({ name }) => name);
  const widened = new Map(kept.map(({ name, retyping }) => [name, retyping.widening]));
  const inSource = [
    ...kept.flatMap(({ retyping }) => retyping.changes),
    ...policyChanges(kept[0]?.now.reads, kept[0]?.stored.reads),
  ];
  const isRewritten = kept.some((pair) => pair.now.rows !== pair.stored.rows);
  const newZone = kept.some((pair) => pair.now.zone && pair.stored.zone && pair.now.zone !== pair.stored.zone);
  const newSource = isRewritten || newZone;
  const dropped = Object.keys(progress.levels).filter((name) => !levels.some((level) => level.name === name));
  const changes: Change[] = [...inSource];
  if (newKeys.length > 0) changes.push({ type: "key", levels: newKeys });
  if (isRewritten) changes.push({ type: "rows", parts: changedParts(kept[0]?.now, kept[0]?.stored) });
  if (newZone) changes.push({ type: "zone" });
  for (const name of differing) {
    changes.push({ type: noun(now[name]), how: Object.hasOwn(stored, name) ? "changed" : "new", name });
  }
  for (const name of Object.keys(stored)) {
    if (!Object.hasOwn(now, name)) changes.push({ type: noun(stored[name]), how: "dropped", name });
  }
  for (const { name } of levels) {
    if (!Object.hasOwn(progress.levels, name)) changes.push({ type: "level", how: "new", name });
  }
  for (const name of dropped) changes.push({ type: "level", how: "dropped", name });
  for (const { name: table, ...pair } of kept) {
    if ((pair.now.keep ?? Infinity) < (pair.stored.keep ?? Infinity))
      changes.push({ type: "keep", how: pair.stored.keep === undefined ? "new" : "shorter", table });
  }
  if (job && !job.close && progress.closedThrough !== undefined) changes.push({ type: "reopen" });
  const newRows = newSource || differing.length > 0 || inSource.length > 0;
  addedMeasures.push(...restarted);
  const measures = { addedMeasures, editedMeasures: editedMeasures(stored, now), newlyMerged, retyped, restarted };
  return { changes, rekeyed, newRows, newSource, widened, ...measures };
}
