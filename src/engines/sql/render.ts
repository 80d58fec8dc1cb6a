import { type Column, type Literal, partsOf, type Sql } from "../../define/sql.js";
import { badJob } from "../../errors.js";
import type { Zone } from "../../time/zone.js";
import type { SourceDialect } from "./dialect.js";

export interface Placeholders extends Partial<Record<"bucket" | "inSpan", (column: Column) => string>> {
  readonly stage?: ((name: string) => string) | undefined;
  /** The value of a nested measure. */
  readonly measure?: (measure: object) => string;
}

/** Stands for a value or name while the user's own text is read. No fragment can hold it. */
const HOLE = "\0";

/** Turns a fragment into SQL that cannot reach beyond its place in a statement. */
export function render(dialect: SourceDialect, zone: Zone, piece: Sql, placeholders?: Placeholders): string {
  const filling: string[] = [];
  let text = "";
  for (const part of partsOf(piece)) {
    text += part.type === "text" ? part.text : HOLE;
    if (part.type === "value") filling.push(dialect.literal(part.value as Literal, zone));
    else if (part.type === "name") filling.push(part.path.map((name) => dialect.id(name)).join("."));
    else if (part.type === "stage") {
      if (!placeholders?.stage) throw badJob(`the stage "${part.name}" cannot be read here`, "Read it in a FROM.");
      filling.push(placeholders.stage(part.name));
    } else if (part.type === "ratio") {
      const [top, bottom] = part.operands.map((each) =>
        dialect.float(`(${render(dialect, zone, each, placeholders)})`),
      );
      filling.push(`(${top} / nullif(${bottom}, 0))`);
    } else if (part.type === "measure") {
      if (!placeholders?.measure) throw badJob(`${part.measure.type}() is used outside "measures"`, "Write plain SQL.");
      filling.push(`(${placeholders.measure(part.measure)})`);
    } else if (part.type !== "text") {
      const fill = placeholders?.[part.type];
      if (!fill) throw badJob(`${part.type}() is used outside "query"`, "Move it there.");
      filling.push(fill(part.column));
    }
  }
  let next = 0;
  // The space keeps a value from fusing with a letter before it, as E or x would with a string.
  return contain(dialect, text).replace(/(\w?)\0/g, (_, letter) => `${letter && `${letter} `}${filling[next++]}`);
}

/** Drops comments and a final semicolon, and refuses text that would leave a quote, bracket or statement open. */
export function contain({ opaque, opaqueStart }: Pick<SourceDialect, "opaque" | "opaqueStart">, text: string): string {
  const refuse = (fault: string, hint: string): never => {
    throw badJob(`${fault} in the SQL "${text.trim().replaceAll(HOLE, "${…}").slice(0, 200)}"`, hint);
  };
  let [kept, depth, hasEnded] = ["", 0, false];
  for (let at = 0; at < text.length; ) {
    opaque.lastIndex = opaqueStart.lastIndex = at;
    const [token = text.charAt(at)] = opaque.exec(text) ?? [];
    if (token.length === 1 && opaqueStart.test(text)) refuse("a quote or comment is not closed", "Close it.");
    if (token.length > 1 && token.includes(HOLE)) {
      refuse("a value sits inside quotes or a comment", "Write ${value} bare: it is quoted for you.");
    }
    at += token.length;
    if (/^(--|\/\*)/.test(token)) kept += " ";
    else if (token === ";") hasEnded = true;
    else if (hasEnded && token.trim() !== "") refuse('a ";" starts a second statement', "Write only one.");
    else kept += token;
    // Doris writes a partition's range as [(a), (b)), so the two kinds of bracket are counted together.
    depth += Number(token === "(" || token === "[") - Number(token === ")" || token === "]");
    if (depth < 0) break;
  }
  if (depth !== 0) refuse("brackets do not match", "Balance them.");
  return kept.trim() || refuse("there is nothing", "Fill it in or remove it.");
}
