import type { Probe, Turn } from "../engines/engine.js";
import { probe } from "../engines/probe.js";
import { hasHorizon } from "../plan/horizon.js";
import { stateOf } from "../plan/owed.js";
import { purgeProbe } from "./infer.js";
import { pruningProbe } from "./pruning.js";
import { anchorProbe, type Scene } from "./survey.js";

/**
 * Sends the probes that nearly every turn starts with in one round trip. The scene returned answers them from memory,
 * so it must not be used after a write.
 */
export async function foresee(scene: Scene, turn: Turn, withPurge: boolean): Promise<Scene> {
  const { reader } = scene;
  const probes = usualProbes(scene, withPurge).filter(([, , { from, to }]) => from < to);
  const answers = await turn.bounds(probes);
  const answer = async (asked: Probe): Promise<number | undefined> => {
    const index = probes.findIndex((each) => isSame(each, asked));
    return index < 0 ? probe(reader, ...asked) : answers[index];
  };
  return { ...scene, reader: { ...reader, bounds: (asked) => Promise.all(asked.map(answer)) } };
}

function usualProbes(scene: Scene, withPurge: boolean): Probe[] {
  const { bound, progress } = scene;
  const probes = bound.levels.map((level) => anchorProbe(scene, level));
  for (const level of bound.levels) {
    const { first } = stateOf(progress, level);
    if (first !== undefined) probes.push(pruningProbe(level, first));
  }
  if (withPurge && hasHorizon(bound.job) && progress.firstEnd !== undefined) {
    probes.push(purgeProbe(scene, progress.firstEnd));
  }
  return probes;
}

function isSame([table, end, span]: Probe, [otherTable, otherEnd, other]: Probe): boolean {
  return table === otherTable && end === otherEnd && span.from === other.from && span.to === other.to;
}
