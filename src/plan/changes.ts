/** One difference between a job's file and what was last applied. */
export type Change =
  | { readonly type: "key"; readonly levels: readonly string[] }
  | { readonly type: "rows" | "zone" | "cursor" }
  | {
      readonly type: "measure" | "column" | "level" | "rollup" | "queue";
      readonly how: "new" | "changed" | "dropped";
      readonly name: string;
      /** For a queue, whose rollups each have their own measures. */
      readonly rollup?: string;
    };

export function describeChange(change: Change): string {
  switch (change.type) {
    case "key":
      return `new dimensions or buckets in ${change.levels.join(", ")}`;
    case "rows":
      return "a new source, filter, query or start";
    case "zone":
      return "a new time zone for its SQL or start";
    case "cursor":
      return "its cursor no longer matches the source";
    default:
      return `the ${change.how} ${change.type} ${change.name}${change.rollup ? ` in ${change.rollup}` : ""}`;
  }
}

/** Each sentence once, since several rollups of a queue may have the same change. */
export function describeChanges(changes: readonly Change[]): string[] {
  return [...new Set(changes.map(describeChange))];
}

export function notesOnDropped(changes: readonly Change[]): string[] {
  const hasDropped = changes.some((change) => "how" in change && change.how === "dropped");
  return hasDropped ? ["What was dropped stays in the database, but is no longer kept up."] : [];
}
