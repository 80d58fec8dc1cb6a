import { finished } from "node:stream/promises";
import type pg from "pg";
import copyStreams from "pg-copy-streams";

export async function copyIn(client: pg.Client, sql: string, data: Buffer): Promise<number> {
  const stream = client.query(copyStreams.from(sql));
  await finished(stream.end(data));
  return stream.rowCount;
}

export async function copyOut(client: pg.Client, sql: string, sink: (data: Buffer) => Promise<void>): Promise<void> {
  // Closing the connection fails the stream once more, after its reader has gone.
  for await (const data of client.query(copyStreams.to(sql)).on("error", () => {})) await sink(data as Buffer);
}
