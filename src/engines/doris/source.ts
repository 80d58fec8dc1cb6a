import type { Source } from "../engine.js";
import type { BoundTables } from "../sql/layout.js";
import type { Reading } from "../source.js";
import { DorisCatalog, type DorisTable } from "./catalog.js";
import type { Client, Settings } from "./session/client.js";
import { dorisDialect } from "./dialect.js";
import { portable } from "./transfer/portable.js";
import { dorisReader } from "./reader.js";

function settingsOf({ zone, timeout }: Reading): Settings {
  return { zone: zone.name, timeout };
}

export function dorisRemote(client: Client, now: () => Promise<number>): Source {
  return {
    dialect: dorisDialect,
    typeSystem: "doris",
    catalog: new DorisCatalog(client),
    portable,
    // Some releases print a FLOAT with too few digits to tell it from its neighbours.
    spell: (expression, { type }) => (type === "FLOAT" ? `CAST(${expression} AS DOUBLE)` : expression),
    // Doris compares text by its bytes.
    folding: async () => undefined,
    reader: (bound, reading) =>
      dorisReader({ ...bound, dialect: dorisDialect } as BoundTables<DorisTable>, (sql) => client.rows(sql, settingsOf(reading))),
    examine: async (bound) =>
      (await import("./doctor/job.js")).examineSource(client, { ...bound, dialect: dorisDialect } as BoundTables<DorisTable>, await now()),
    rows: (select, reading, sink) => client.stream(select, settingsOf(reading), sink),
  };
}
