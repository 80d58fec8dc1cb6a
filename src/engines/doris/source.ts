import type { Source } from "../engine.js";
import type { Reading } from "../source.js";
import type { BoundTables } from "../sql/layout.js";
import { type Bound, DorisCatalog } from "./catalog.js";
import { dorisDialect } from "./dialect.js";
import { dorisReader } from "./reader.js";
import type { Client, Settings } from "./session/client.js";
import type { StateTable } from "./state.js";
import { portable } from "./transfer/portable.js";

export function dorisSource(client: Client, state: StateTable): Source {
  const settingsOf = ({ zone, timeout }: Reading): Settings => ({ zone: zone.name, timeout });
  // `bound` has the dialect of the target, which may be another engine.
  const asDoris = (bound: BoundTables): Bound => ({ ...bound, dialect: dorisDialect }) as Bound;
  return {
    dialect: dorisDialect,
    typeSystem: "doris",
    catalog: new DorisCatalog(client),
    portable,
    // Some releases print a FLOAT with too few digits to tell it from its neighbours.
    spell: (expression, { type }) => (type === "FLOAT" ? `CAST(${expression} AS DOUBLE)` : expression),
    // Doris compares text by its bytes.
    folding: async () => undefined,
    reader: (bound, reading) => dorisReader(asDoris(bound), (sql) => client.rows(sql, settingsOf(reading))),
    examine: async (bound) =>
      (await import("./doctor/job.js")).examineSource(client, asDoris(bound), await state.now()),
    rows: (select, reading, sink) => client.stream(select, settingsOf(reading), sink),
  };
}
