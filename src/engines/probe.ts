import type { Probe, Reader } from "./reader.js";

/** `Reader.bounds` for a single probe. */
export async function probe(reader: Pick<Reader, "bounds">, ...asked: Probe): Promise<number | undefined> {
  return (await reader.bounds([asked]))[0];
}

/** A reader that answers one probe at a time. An engine builds one, and then gives it to `withBounds`. */
export interface ProbeReader extends Omit<Reader, "bounds"> {
  probe(...probe: Probe): Promise<number | undefined>;
}

/** `probeAll` answers several probes in one round trip, and gets none of an empty span. Without it, they go one by one. */
export function withBounds(reader: ProbeReader, probeAll?: Reader["bounds"]): Reader {
  return {
    ...reader,
    async bounds(probes) {
      const asked = probes.filter(([, , { from, to }]) => from < to);
      const found = probeAll && asked.length > 1 ? await probeAll(asked) : [];
      for (const each of asked.slice(found.length)) found.push(await reader.probe(...each));
      return probes.map((each) => found[asked.indexOf(each)]);
    },
  };
}
