import type { Tables } from "../engines/engine.js";
import { probe } from "../engines/probe.js";
import { cutChunk, Pace } from "../plan/chunk.js";
import type { Level } from "../plan/level.js";
import { clip, hull, type Span, totalLength } from "../time/span.js";
import type { Scene } from "./survey.js";

export interface Chunk {
  readonly spans: Span[];
  /** Newer than the chunk, and empty in both input and target, so there is nothing to do there. */
  readonly skipped: Span[];
}

/** Remembers, per level, how much fits in a chunk. */
export class Paces {
  readonly #paces = new Map<string, Pace>();

  of(writer: Tables, { name, calendar }: Level): Pace {
    const pace = this.#paces.get(name) ?? new Pace(calendar, writer.chunkGoalMs, writer.job.timeout);
    this.#paces.set(name, pace);
    return pace;
  }
}

/** The newest part of what is owed, passing over a stretch that has no rows. */
export async function nextChunk(
  { bound, reader }: Scene,
  level: Level,
  owed: readonly Span[],
  size: number,
): Promise<Chunk> {
  const whole = hull(owed);
  const { calendar, input } = level;
  // A query may read other tables too, so an empty source proves nothing about it.
  if (!whole || totalLength(owed) <= size || calendar.grain.unit === "all" || bound.job.shape.type === "query") {
    return { spans: cutChunk(calendar, owed, size), skipped: [] };
  }
  // The top is looked at first, since finding the last row of a long span may mean reading it all.
  const top = cutChunk(calendar, owed, size);
  const supply = input ?? "source";
  if ((await probe(reader, supply, "last", hull(top) as Span)) !== undefined) return { spans: top, skipped: [] };
  const last = Math.max(
    (await probe(reader, supply, "last", whole)) ?? -Infinity,
    (await probe(reader, level, "last", whole)) ?? -Infinity,
  );
  const edge = last === -Infinity ? whole.from : calendar.next(last);
  return { spans: cutChunk(calendar, clip(owed, { to: edge }), size), skipped: clip(owed, { from: edge }) };
}
