import { createTidemark } from "tidemark";
import { describeError } from "../../src/errors.js";

/** The first value that `select` gives over a new connection, or the failure with its remedy. */
export async function attempt(connection, select: string): Promise<string> {
  const tidemark = await createTidemark({ connections: { default: connection }, jobs: [] });
  try {
    return Object.values<string>((await tidemark.sql(select)).rows[0]).at(-1);
  } catch (error) {
    return `${error.code}: ${describeError(error)}`;
  } finally {
    await tidemark.close();
  }
}
