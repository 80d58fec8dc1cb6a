// Which of its source's columns each part of a job may read. It goes by the names in the job's text, in lower case.
import { builtInsOf } from "../measures/traits.js";
import type { Dimension, Job } from "./job.js";
import { namesIn, textOf } from "./named-tables.js";
import type { Column } from "./sql.js";

/** The parts of a job that read a column. */
export interface Uses {
  /** For a sync: its columns. */
  readonly measures: readonly string[];
  /** In lower case. */
  readonly dimensions: readonly string[];
  /** The column may decide which rows are counted, so no part of the job is right without it. */
  readonly isWhole?: true;
}

/** A measure's state is in columns such as `amount__count`. */
export function isNamed(column: string, names: readonly string[]): boolean {
  const own = column.toLowerCase();
  return names.some((name) => name === own || name.startsWith(`${own}__`));
}

function bare(name: string): string {
  return name.trim().toLowerCase().replace(/^.*\./, "");
}

function nameOf({ name, column }: Dimension): string {
  return bare(name ?? (column as string));
}

export function usesOfAll({ shape }: Job): Uses {
  const measures = shape.type === "measures" ? shape.measures.map(({ name }) => name) : [];
  return { measures, dimensions: [], isWhole: true };
}

/** Undefined if the job does not read the column. */
export function usesOf(job: Job, column: string): Uses | undefined {
  const { source, shape } = job;
  const reads = (piece: Column | undefined): boolean =>
    piece !== undefined && isNamed(column, typeof piece === "string" ? [bare(piece)] : namesIn(textOf(piece)));
  if ([source.timeColumn, source.where, source.join, ...(source.dedupe?.key ?? [])].some(reads)) return usesOfAll(job);
  if (shape.type === "query") {
    const queries = [shape.query, ...shape.stages.map(({ query }) => query)];
    const isRead = queries.some((query) => reads(query) || /(select|distinct|[.,])\s*\*/i.test(textOf(query)));
    return isRead ? usesOfAll(job) : undefined;
  }
  const reading = (list: readonly Dimension[]): string[] => list.filter((each) => reads(each.column)).map(nameOf);
  if (shape.type === "sync") {
    const measures = shape.columns ? reading(shape.columns) : [bare(column)];
    return measures.length > 0 ? { measures, dimensions: [] } : undefined;
  }
  const measures = shape.measures
    .filter((each) => [each, ...builtInsOf(each)].some((part) => [part.column, part.where, part.by].some(reads)))
    .map(({ name }) => name);
  const dimensions = reading(shape.dimensions);
  return measures.length + dimensions.length > 0 ? { measures, dimensions } : undefined;
}

/** The names that a view computes with. PostgreSQL prints a column that is only passed on as a line of its own. */
export function namesUsedByView(query: string): string[] {
  return namesIn(query.replace(/^ *(SELECT )?(\w+\.)?(\w+|"[^"]+"),?$/gm, ""));
}
