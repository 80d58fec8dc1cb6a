import { describeErrorPrivately } from "../../../errors.js";
import type { Trial } from "../../engine.js";
import { type Checked, failure, fault, ok, type Verdict, warning } from "../../findings.js";
import { createDatabase } from "../ddl.js";
import { id } from "../dialect.js";
import { DENIED, says } from "../errors.js";
import { LOAD_ASSUMPTIONS } from "./loads.js";
import { tryRollup } from "./rollup.js";
import { Scratch } from "./sandbox.js";
import type { Server } from "./server.js";
import { TABLE_ASSUMPTIONS } from "./tables.js";

export interface Assumption {
  readonly claim: string;
  /** What a server that breaks it means for the user. */
  readonly otherwise: string;
  /** Only some jobs rely on it. */
  readonly isMinor?: boolean;
  /** Throws if it does not hold. Returns what it saw of behaviour that may go either way. */
  test(scratch: Scratch): Promise<string | void>;
}

const REPORT = "Please report this, with the whole of this output.";

async function judge(scratch: Scratch, assumption: Assumption): Promise<Verdict> {
  const { claim, otherwise, isMinor } = assumption;
  try {
    const seen = await assumption.test(scratch);
    return ok(seen ? `${claim} (${seen})` : claim);
  } catch (error) {
    const message = `expected that ${claim}, but ${describeErrorPrivately(error)}`;
    return (isMinor ? warning : fault)(message, `${otherwise} ${REPORT}`);
  }
}

async function tryAll(scratch: Scratch, trial: Trial): Promise<Checked[]> {
  const rollup: Assumption = {
    claim: "a rollup with every kind of measure follows inserts, late rows and deletes",
    otherwise: "Check each job with verify before you rely on it.",
    test: () => tryRollup(scratch, trial),
  };
  try {
    await scratch.client.send(createDatabase(scratch.database));
    // Where no table can be made, one finding says more than twenty.
    await scratch.table();
  } catch (error) {
    const remedy = "Run it once as a user who may create and drop a database, by --url.";
    const verdict = failure(error);
    return [{ check: "deep:scratch", ...(says(error, DENIED) ? fault(verdict.message, remedy) : verdict) }];
  }
  const findings: Checked[] = [];
  for (const [name, assumption] of Object.entries({ ...LOAD_ASSUMPTIONS, ...TABLE_ASSUMPTIONS, rollup })) {
    const check = `deep:${name}`;
    if (trial.shouldStop()) return [...findings, { check, ...fault("it was stopped here", "Run it again.") }];
    findings.push({ check, ...(await judge(scratch, assumption)) });
  }
  return findings;
}

async function cleanUp({ client, database }: Scratch): Promise<Verdict> {
  const drop = `DROP DATABASE IF EXISTS ${id(database)} FORCE`;
  try {
    // A user who could not create it may not drop it either.
    const exists = (await client.names("SHOW DATABASES")).includes(database);
    if (exists) await client.read(drop);
    return ok("no scratch database is left");
  } catch (error) {
    return warning(`the database ${database} may be left: ${failure(error).message}`, `Run: ${drop};`);
  }
}

/** Tries what the engine takes for granted. Nothing outside its own database is written. */
export async function tryAssumptions(server: Server, trial: Trial): Promise<Checked[]> {
  const scratch = new Scratch(server);
  const findings = await tryAll(scratch, trial);
  return [...findings, { check: "deep:clean-up", ...(await cleanUp(scratch)) }];
}
