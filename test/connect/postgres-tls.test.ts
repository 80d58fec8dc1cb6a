import { chmodSync, readFileSync } from "node:fs";
import { join } from "node:path";
import tls from "node:tls";
import { afterAll, beforeAll, describe, expect, inject, onTestFinished, test, vi } from "vitest";
import { makeCertificates } from "../servers/certificates.js";
import { newestPostgresInstalled, postgresBin, postgresInstalled, startPostgres } from "../servers/postgres.js";
import { cli, execute, jobFile, project } from "../support/cli.js";
import { at, run, World } from "../support/world.js";
import { between, syncTo } from "../sync/scene.js";
import { attempt } from "./support.js";

const ENCRYPTION = "SELECT CASE WHEN ssl THEN 'tls' ELSE 'plain' END FROM pg_stat_ssl WHERE pid = pg_backend_pid()";
const UNTRUSTED = /^FAILED.*its certificate is not trusted.*checked against .*sslrootcert.*no-verify/;
const WRONG_NAME = /^FAILED.*its certificate is for another host.*localhost.*uselibpqcompat/;

describe.skipIf(!newestPostgresInstalled || !postgresInstalled)("PostgreSQL with a private authority", () => {
  let certificates, server;
  beforeAll(async () => {
    certificates = await makeCertificates();
    server = await startPostgres({
      newest: true,
      settings: {
        ssl: "on",
        ssl_cert_file: certificates.path("server.crt"),
        ssl_key_file: certificates.path("server.key"),
        ssl_ca_file: certificates.path("ca.crt"),
        ssl_max_protocol_version: "TLSv1.2",
        unix_socket_directories: certificates.path(""),
      },
      hba: [
        "local all postgres trust",
        "host all postgres 127.0.0.1/32 trust",
        "hostssl all tls_only 127.0.0.1/32 scram-sha-256",
        "hostnossl all plain_only 127.0.0.1/32 trust",
        "hostssl all holder 127.0.0.1/32 cert",
      ],
    });
    await attempt(server.url, "CREATE USER tls_only SUPERUSER PASSWORD 's3cret'");
    for (const user of ["plain_only", "holder"]) await attempt(server.url, `CREATE USER ${user}`);
  });
  afterAll(() => server?.stop().then(certificates.stop));

  const withPaths = (text) => text.replace(/\{([\w.-]*)\}/g, (_, file) => certificates.path(file));

  /** `given` may have a user, a host, variables, and files for ~/.postgresql. */
  function prepare(query, { user = "postgres", host = "127.0.0.1", home = {}, ...variables }: any = {}) {
    const files = Object.entries(home).map(([name, file]) => [`.postgresql/${name}`, readFileSync(withPaths(file))]);
    const folder = project(Object.fromEntries(files));
    for (const [name] of files) chmodSync(join(folder, name), 0o600);
    vi.stubEnv("HOME", folder);
    for (const [name, value] of Object.entries(variables)) vi.stubEnv(name, withPaths(value));
    return `postgres://${user}@${host}:${server.port}/postgres?${withPaths(query)}`;
  }

  async function psql(url) {
    const { stdout, stderr } = await execute(postgresBin("psql", true), ["-XwAtc", ENCRYPTION, url], "/");
    return stdout.trim() || stderr;
  }

  test.each([
    ["", {}, "tls"],
    ["", { user: "tls_only:s3cret" }, "tls"],
    ["", { user: "plain_only" }, "plain"],
    ["", { PGSSLMODE: "disable" }, "plain"],
    ["", { PGSSLMODE: "verify-full", PGSSLROOTCERT: "{ca.crt}" }, "tls"],
    ["", { PGSSLMODE: "require", home: { "root.crt": "{ca.crt}" } }, "tls"],
    ["sslmode=disable", { PGSSLMODE: "verify-full" }, "plain"],
    ["sslmode=allow&sslrootcert={ca.crt}", { user: "tls_only:s3cret" }, "tls"],
    ["sslmode=prefer&sslrootcert={ca.crt}", {}, "tls"],
    ["sslmode=require&sslrootcert={ca.crt}", {}, "tls"],
    ["sslmode=require", { PGSSLROOTCERT: "{ca.crt}" }, "tls"],
    ["sslmode=verify-ca&sslrootcert={ca.crt}", { PGSSLROOTCERT: "{other-ca.crt}" }, "tls"],
    ["sslmode=verify-full", { home: { "root.crt": "{ca.crt}" } }, "tls"],
    ["sslrootcert=system", { SSL_CERT_FILE: "{ca.crt}" }, "tls"],
    ["sslmode=require&sslnegotiation=direct&sslrootcert={ca.crt}", {}, "tls"],
    ["sslrootcert={ca.crt}&sslcert={client.crt}&sslkey={client.key}", { user: "holder" }, "tls"],
    ["sslpassword=s3cret", { user: "holder", PGSSLCERT: "{client.crt}", PGSSLKEY: "{encrypted.key}" }, "tls"],
    ["", { user: "holder", home: { "postgresql.crt": "{client.crt}", "postgresql.key": "{client.key}" } }, "tls"],
    ["sslmode=require&host={}", {}, "plain"],
  ])("connects as psql does: ?%s with %j is %s", async (query, given, expected) => {
    const url = prepare(query, given);
    expect([await attempt(url, ENCRYPTION), await psql(url)]).toEqual([expected, expected]);
  });

  test.each([
    ["sslmode=no-verify", {}],
    ["ssl=no-verify", {}],
    ["sslmode=Require&uselibpqcompat=true", {}],
    ["sslmode=prefer&uselibpqcompat=true", {}],
    ["sslmode=verify-ca&uselibpqcompat=true&sslrootcert={ca.crt}", { host: "localhost" }],
    ["", { home: { "root.crt": "{other-ca.crt}" } }],
  ])("encrypts with fewer checks: ?%s with %j", async (query, given) => {
    expect(await attempt(prepare(query, given), ENCRYPTION)).toBe("tls");
  });

  test.each([
    ...["allow", "prefer", "require", "verify-ca", "verify-full"].flatMap((mode) => [
      [`sslmode=${mode}`, {}, UNTRUSTED],
      [`sslmode=${mode}&sslrootcert={ca.crt}`, { host: "localhost" }, WRONG_NAME],
    ]),
    ["ssl=true", { PGSSLMODE: "disable" }, UNTRUSTED],
    ["", { PGSSLMODE: "prefer" }, UNTRUSTED],
    ["", { PGSSLMODE: "require" }, UNTRUSTED],
    ["", { PGSSLROOTCERT: "system" }, UNTRUSTED],
    ["sslrootcert=system", {}, UNTRUSTED],
    ["sslrootcert={other-ca.crt}", {}, /checked against \S+other-ca\.crt/],
    ["sslcert={client.crt}&sslkey={client.key}", {}, UNTRUSTED],
    ["sslmode=require&uselibpqcompat=true&sslrootcert={other-ca.crt}", {}, UNTRUSTED],
    ["sslrootcert={ca.crt}&sslcrl={revoked.crl}", {}, /^FAILED.*certificate revoked/],
    ["sslmode=verify-ca&uselibpqcompat=true", {}, /^BAD_USAGE.*Add sslrootcert/],
    ["sslmode=required", {}, /^BAD_USAGE.*sslmode has an unknown value.*verify-full/],
    ["sslrootcert={none.crt}", {}, /^BAD_USAGE: sslrootcert: cannot read \S+none\.crt/],
    ["sslrootcert={index}", {}, /^BAD_USAGE.*not in PEM format/],
    ["sslcert={client.crt}&sslkey={encrypted.key}", {}, /^BAD_USAGE.*needs sslpassword/],
    ["", { user: "holder" }, /^FAILED.*client certificate.*Set sslcert and sslkey/],
    ["sslmode=disable", { user: "tls_only:s3cret" }, /^FAILED.*no encryption.*do not disable TLS/],
    ["sslrootcert={ca.crt}", { user: "plain_only" }, /^FAILED.*pg_hba/],
    ["", { user: "tls_only:wrong" }, /^FAILED[^;]*password authentication failed[^;]*$/],
    ["", { user: "tls_only" }, /^FAILED.*asks for a password.*PGPASSWORD/],
  ])("names the cause and the remedy: ?%s with %j", async (query, given, expected) => {
    expect(await attempt(prepare(query, given), ENCRYPTION)).toMatch(expected);
  });

  test("a server without TLS is used only where TLS is optional", async () => {
    const outcome = (query) => attempt(`${String(inject("postgresUrl"))}?${query}`, ENCRYPTION);
    for (const query of ["", "sslmode=allow", "sslmode=prefer", "ssl=false"])
      expect(await outcome(query)).toBe("plain");
    for (const query of ["sslmode=require", "sslmode=no-verify", "sslmode=verify-full", "ssl=true"]) {
      expect(await outcome(query)).toMatch(/^FAILED.*does not offer TLS.*sslmode=disable/);
    }
  });

  test("a server whose TLS is too old is used only where nothing was asked for", async () => {
    const usual = tls.DEFAULT_MIN_VERSION;
    onTestFinished(() => void (tls.DEFAULT_MIN_VERSION = usual));
    tls.DEFAULT_MIN_VERSION = "TLSv1.3";
    expect(await attempt(prepare(""), ENCRYPTION)).toBe("plain");
    expect(await attempt(prepare("sslmode=prefer"), ENCRYPTION)).toMatch(/the TLS handshake failed/);
  });

  test("rows are copied over TLS", async () => {
    const world = await World.open("postgres", { url: prepare("", { user: "tls_only:s3cret" }) });
    await world.sql(`CREATE TABLE wide AS SELECT '${at("10:00")}'::timestamptz AS ts, v, repeat('x', 1000) AS k
      FROM generate_series(1, 3000) v`);
    const job = syncTo({ source: { table: "wide" } });
    await run(await between(world, { connection: `${world.url}application_name=other` }, job), "10:01");
    expect(await world.query("SELECT count(*) AS n, sum(v) AS s FROM c")).toEqual(["3000 4501500"]);
  });

  test("the log stays JSON with sslmode=require and a password file", async () => {
    await attempt(server.url, "CREATE TABLE e AS SELECT now() AS ts");
    const folder = project({ "jobs/e.ts": jobFile(), pgpass: "127.0.0.1:*:*:tls_only:s3cret\n" });
    chmodSync(join(folder, "pgpass"), 0o600);
    const url = prepare("sslmode=require&sslrootcert={ca.crt}", { user: "tls_only" });
    const { code, stderr } = await cli(folder, ["run", "--url", url], { PGPASSFILE: join(folder, "pgpass") });
    expect(stderr.split("\n").filter((line) => line && !line.startsWith("{"))).toEqual([]);
    expect(code).toBe(0);
  });
});
