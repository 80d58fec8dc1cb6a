import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from "vitest";
import { ask } from "../../src/engines/postgres/session/driver.js";
import { PoolDriver } from "../../src/engines/postgres/session/pool.js";
import { job, troubles } from "../doctor/harness.js";
import { postgresInstalled, startPostgres } from "../servers/postgres.js";
import { waitUntil } from "../servers/process.js";
import { startProxy } from "../servers/proxy.js";
import { postgres } from "../support/databases.js";
import { run, World } from "../support/world.js";
import { between } from "../sync/scene.js";
import { attempt } from "./support.js";

const ROLE = "SELECT CASE WHEN pg_is_in_recovery() THEN 'standby' ELSE 'primary' END AS role";

describe.skipIf(!postgresInstalled)("a primary and its standby", () => {
  let primary, standby, down;
  beforeAll(async () => {
    primary = await startPostgres();
    for (const statement of [
      "CREATE TABLE e AS SELECT timestamptz '2025-03-10 10:00:10Z' AS ts, 4::bigint AS v",
      "CREATE INDEX ON e (ts)",
      "CREATE USER reader PASSWORD 'reader'",
      "GRANT SELECT ON e TO reader",
      "CREATE USER limited PASSWORD 'limited' CONNECTION LIMIT 0",
    ]) {
      await attempt(primary.url, statement);
    }
    standby = await startPostgres({ standbyOf: primary });
    down = await startProxy(primary.url);
    down.isRefusing = true;
  });
  afterAll(() => Promise.all([down?.stop(), standby?.stop(), primary?.stop()]));

  const hostOf = ({ url }) => new URL(url).host;
  const urlOf = (servers, query = "", user = "postgres") =>
    `postgres://${user}@${servers.map(hostOf).join(",")}/postgres?${query}`;

  test("the first host that answers and fits target_session_attrs is used", async () => {
    const role = (servers, kind = "") => attempt(urlOf(servers, kind && `target_session_attrs=${kind}`), ROLE);
    expect(await role([down, standby, primary])).toBe("standby");
    for (const kind of ["read-write", "primary"]) expect(await role([down, standby, primary], kind)).toBe("primary");
    for (const kind of ["read-only", "standby", "prefer-standby"]) {
      expect(await role([primary, standby], kind)).toBe("standby");
    }
    expect(await role([down, primary], "prefer-standby")).toBe("primary");
    expect(await role([down, standby], "primary")).toMatch(
      new RegExp(`^UNREACHABLE.*at ${hostOf(down)}: .*at ${hostOf(standby)}: it does not fit target_session_attrs`),
    );
  });

  test("hosts may come from options or variables", async () => {
    const [host, port] = ["127.0.0.1,127.0.0.1", `${new URL(down.url).port},${primary.port}`];
    expect(await attempt(`postgres:///postgres?user=postgres&host=${host}&port=${port}`, ROLE)).toBe("primary");
    vi.stubEnv("PGHOST", host);
    vi.stubEnv("PGPORT", port);
    expect(await attempt("postgres://postgres@/postgres", ROLE)).toBe("primary");
    expect(await attempt("postgres://postgres@127.0.0.1/postgres", ROLE)).toMatch(/hosts and ports differ in number/);
  });

  test("a job whose first host is a standby writes to the primary", async () => {
    const world = await World.open("postgres", { url: urlOf([standby, primary]) });
    await run(await world.tidemark(job()), "10:01");
    expect(await attempt(primary.url, "SELECT s FROM e_1m")).toBe("4");
  });

  test("connections in use never lead to two hosts at once", async () => {
    const first = await startProxy(primary.url);
    const driver = new PoolDriver(urlOf([first, standby]));
    onTestFinished(() => driver.close().then(() => first.stop()));
    await driver.connect(async () => {
      first.isRefusing = true;
      await expect(ask(driver, ROLE)).rejects.toThrow(/while work is under way/);
    });
    first.cut();
    await waitUntil("the standby", async () => (await ask(driver, ROLE))[0].role === "standby");
    first.isRefusing = false;
    const both = await Promise.all([ask(driver, ROLE), ask(driver, ROLE)]);
    expect(both.flat()).toEqual([{ role: "standby" }, { role: "standby" }]);
  });

  test("a role with too many connections gets its own advice, and is not sent to the standby", async () => {
    const outcome = await attempt(urlOf([primary, standby], "", "limited:limited"), ROLE);
    expect(outcome).toMatch(/^UNREACHABLE.*too many connections for role.*ALTER ROLE.*"concurrency"/);
    expect(outcome).not.toContain(hostOf(standby));
  });

  test.each(["primary", "standby"])("doctor is clean on a source that is a %s, with only SELECT", async (role) => {
    const source = { connection: urlOf([role === "primary" ? primary : standby], "", "reader:reader") };
    const target = await postgres.open();
    const across = job({ target: { table: "e_1m", connection: "to" } });
    const tidemark = await between(source, target, across);
    expect(await troubles(tidemark, { deep: true })).toEqual([]);
    await run(tidemark, "10:01");
    expect(await target.rows("e_1m")).toEqual(["10:00 1 4"]);

    const alsoTarget = await between(source, target, across, job({ name: "local", target: "local" }));
    const own = (await troubles(alsoTarget)).filter((finding) => !finding.job);
    expect(own).toMatchObject([{ connection: "default", severity: "error", check: "grants" }]);
  });
});
