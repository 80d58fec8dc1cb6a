import { intersect, type Span, subtract, union } from "../time/span.js";
import type { Chunk } from "./chunk.js";
import type { Coverage } from "./coverage.js";
import type { Level } from "./level.js";
import { widenAll } from "./owed.js";

export interface Write extends Chunk {
  readonly level: Level;
  /** Owed, but protected. */
  readonly spared: Span[];
}

/**
 * Chooses what to replace at each level: what it owes, and the time that is written to its input. `run` passes a `cut`
 * that takes one chunk, and `plan` takes all. Only levels that read the source are spared here: the protection of the
 * others depends on how the write to their input ends.
 */
export async function chooseWrites(
  levels: readonly Level[],
  coverage: Coverage,
  owedAt: (level: Level) => Span[],
  cut: (level: Level, owed: Span[]) => Promise<Chunk> = async (_, spans) => ({ spans, skipped: [] }),
): Promise<Write[]> {
  const writes: Write[] = [];
  for (const level of levels) {
    const spared = level.input ? [] : intersect(owedAt(level), coverage.protected(level));
    const own = await cut(level, subtract(owedAt(level), spared));
    const below = widenAll(level, writes.find((write) => write.level === level.input)?.spans ?? []);
    writes.push({ level, spans: union([...own.spans, ...below]), skipped: subtract(own.skipped, below), spared });
  }
  return writes;
}
