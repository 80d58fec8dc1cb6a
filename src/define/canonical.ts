import type { BuiltIn } from "../measures/measure.js";
import { type Column, partsOf } from "./sql.js";

/** One text for all spellings of a column: letter case and spacing count only inside quotes. It is a stored format. */
export function canonical(column: Column | undefined): string | undefined {
  if (typeof column !== "object") return column?.toLowerCase();
  return partsOf(column)
    .map((part) => {
      if (part.type === "text") return part.text;
      if (part.type === "name") return JSON.stringify(part.path);
      if (part.type === "stage") return `stage(${JSON.stringify(part.name)})`;
      if (part.type === "ratio") return JSON.stringify(`ratio:${JSON.stringify(part.operands.map(canonical))}`);
      if (part.type === "measure") {
        const measure = part.measure as BuiltIn;
        return JSON.stringify(`${measure.type}:${JSON.stringify([measure.parameter, ...canonicalState(measure)])}`);
      }
      if (part.type !== "value") return `${part.type}(${canonical(part.column)})`;
      return JSON.stringify(`${typeof part.value}:${String(part.value instanceof Date ? +part.value : part.value)}`);
    })
    .join("")
    .replace(/('(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|\$\$[^]*?\$\$)|[^'"$]+/g, (text, quoted) =>
      quoted ? text : text.toLowerCase().replace(/\s+/g, " "),
    )
    .trim();
}

/** The arguments that decide what a measure's state holds. `parameter` is only used to read that state. */
export function canonicalState({ column, where, by, bounds, capacity }: BuiltIn): unknown[] {
  return [canonical(column), canonical(where), canonical(by), bounds, capacity];
}
