import { toPosition } from "../../time/axis.js";
import { DAY } from "../../time/duration.js";
import { quoteTable } from "./dialect.js";
import type { BoundTables, Layout } from "./layout.js";
import type { Query } from "./reader.js";

/** A level's wrong labels, as SQL constants, each with the right one. That is unset if the table has it already. */
export interface Mislabelled {
  readonly layout: Layout;
  readonly column: string;
  readonly labels: readonly { readonly wrong: string; readonly right: string | undefined }[];
}

/** Format 1 labelled the buckets of such a level with the job's local midnight, whatever zone its column is in. */
export function wasMislabelled({ input, time, calendar }: Pick<Layout, "input" | "time" | "calendar">): boolean {
  if (input?.time?.axis.type !== "date" || !time) return false;
  return ("zone" in time.axis ? time.axis.zone.name : "UTC") !== calendar.zone.name;
}

export async function findMislabelled({ dialect, levels }: BoundTables, query: Query): Promise<Mislabelled[]> {
  const found: Mislabelled[] = [];
  for (const layout of levels) {
    const { time, calendar, table, existing } = layout;
    if (!time || !existing || !wasMislabelled(layout)) continue;
    const column = dialect.id(time.name);
    const rows = await query(
      `SELECT DISTINCT ${dialect.position(time.axis, column)} AS found FROM ${quoteTable(dialect, table)}`,
    );
    const stored = rows.map((row) => Number(row.found));
    const labels = stored.flatMap((wrong) => {
      const right = toPosition(time.axis, calendar.zone.instant(wrong));
      if (wrong % DAY !== 0 || right === wrong) return [];
      const constant = (position: number): string => dialect.constant(time.axis, position);
      return [{ wrong: constant(wrong), right: stored.includes(right) ? undefined : constant(right) }];
    });
    if (labels.length > 0) found.push({ layout, column, labels });
  }
  return found;
}

/** The condition for the rows that have one of these labels, and the right label of such a row. */
export function relabelling(column: string, labels: Mislabelled["labels"]): { where: string; right: string } {
  return {
    where: labels.length > 0 ? `${column} IN (${labels.map(({ wrong }) => wrong).join(", ")})` : "FALSE",
    right:
      labels.length > 0
        ? `CASE ${labels.map(({ wrong, right }) => `WHEN ${column} = ${wrong} THEN ${right}`).join(" ")} END`
        : column,
  };
}
