import pg from "pg";
import { ResultSize, resultTooLarge } from "../../result-size.js";

/** Runs one statement, and fails as soon as its result is too large. The caller must then close the connection. */
export function limitedQuery(client: pg.ClientBase, text: string): Promise<pg.QueryArrayResult> {
  return new Promise((resolve, reject) => {
    const size = new ResultSize();
    const rows: (string | null)[][] = [];
    const config: pg.QueryArrayConfig = { text, rowMode: "array" };
    client
      .query(new pg.Query<(string | null)[]>(config))
      .on("row", (row) => (size.add(row) ? rows.push(row) : reject(resultTooLarge())))
      .on("error", reject)
      .on("end", (result) => resolve({ ...result, rows }));
  });
}
