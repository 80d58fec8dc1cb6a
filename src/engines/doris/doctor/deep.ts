import { describeErrorPrivately } from "../../../errors.js";
import type { Trial } from "../../engine.js";
import { type Checked, failure, fault, ok, type Verdict, warning } from "../../findings.js";
import { createDatabase } from "../ddl.js";
import { id } from "../dialect.js";
import { DENIED, says } from "../errors.js";
import { LOAD_ASSUMPTIONS } from "./loads.js";
import { tryRollup } from "./rollup.js";
import { type Assumption, Sandbox, type Server } from "./sandbox.js";
import { TABLE_ASSUMPTIONS } from "./tables.js";

const REPORT = "Please report this, with the whole of this output.";

async function testAssumption(sandbox: Sandbox, assumption: Assumption): Promise<Verdict> {
  const { claim, otherwise, isMinor } = assumption;
  try {
    const seen = await assumption.test(sandbox);
    return ok(seen ? `${claim} (${seen})` : claim);
  } catch (error) {
    const message = `expected that ${claim}, but ${describeErrorPrivately(error)}`;
    return (isMinor ? warning : fault)(message, `${otherwise} ${REPORT}`);
  }
}

async function tryAll(sandbox: Sandbox, trial: Trial): Promise<Checked[]> {
  const rollup: Assumption = {
    claim: "a rollup with every kind of measure follows inserts, late rows and deletes",
    otherwise: "Check each job with verify before you rely on it.",
    test: () => tryRollup(sandbox, trial),
  };
  try {
    await sandbox.client.send(createDatabase(sandbox.database));
    // If no table can be made, report that once, and not for every assumption.
    await sandbox.table();
  } catch (error) {
    const remedy = "Run it once as a user who may create and drop a database, by --url.";
    const verdict = failure(error);
    return [{ check: "deep:scratch", ...(says(error, DENIED) ? fault(verdict.message, remedy) : verdict) }];
  }
  const findings: Checked[] = [];
  for (const [name, assumption] of Object.entries({ ...LOAD_ASSUMPTIONS, ...TABLE_ASSUMPTIONS, rollup })) {
    const check = `deep:${name}`;
    if (trial.shouldStop()) return [...findings, { check, ...fault("it was stopped here", "Run it again.") }];
    findings.push({ check, ...(await testAssumption(sandbox, assumption)) });
  }
  return findings;
}

async function cleanUp({ client, database }: Sandbox): Promise<Verdict> {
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

/** Tests what the engine assumes about the server. Nothing outside its own database is written. */
export async function tryAssumptions(server: Server, trial: Trial): Promise<Checked[]> {
  const sandbox = new Sandbox(server);
  const findings = await tryAll(sandbox, trial);
  return [...findings, { check: "deep:clean-up", ...(await cleanUp(sandbox)) }];
}
