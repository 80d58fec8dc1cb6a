import { randomBytes } from "node:crypto";
import tls from "node:tls";
import { describe, expect, inject, onTestFinished, test } from "vitest";
import { job, troubles } from "../doctor/harness.js";
import { makeCertificates } from "../servers/certificates.js";
import { MYSQL_VERSIONS, mysqlInstalled, startMysql } from "../servers/mysql.js";
import { postgres } from "../support/databases.js";
import { onDemand, openMysql } from "../support/extra-servers.js";
import { run, World } from "../support/world.js";
import { between } from "../sync/scene.js";
import { attempt } from "./support.js";

const VERSION = "SHOW SESSION STATUS LIKE 'Ssl_version'";
const [ENCRYPTED, PLAIN] = [/^TLSv/, /^$/];
const UNTRUSTED = /^FAILED.*its certificate is not trusted.*checked against .*ssl-ca.*ssl-mode=REQUIRED/;

const certificates = onDemand(makeCertificates);

describe.each(MYSQL_VERSIONS)("MySQL %s", (version) => {
  const server = onDemand(async () => {
    const { path } = await certificates();
    const files = [`--ssl-ca=${path("ca.crt")}`, `--ssl-cert=${path("server.crt")}`, `--ssl-key=${path("server.key")}`];
    return startMysql(version, [...files, "--tls-version=TLSv1.2"]);
  });

  /** A new account, whose password the server has not cached yet. */
  async function account(query, { clause = "", host = "127.0.0.1", scheme = "mysql" } = {}) {
    const [{ url, port }, { path }] = [await server(), await certificates()];
    const user = `user_${randomBytes(6).toString("hex")}`;
    const root = await World.open("mysql", { url });
    await root.sql(`CREATE USER ${user} IDENTIFIED WITH caching_sha2_password BY 's3/cret' ${clause}`);
    return `${scheme}://${user}:s3%2Fcret@${host}:${port}?${query.replace(/\{(.*?)\}/g, (_, file) => path(file))}`;
  }

  describe.skipIf(!mysqlInstalled(version) || !postgres.available)("with a private authority", () => {
    test.each([
      ["", {}, ENCRYPTED],
      ["ssl-mode=DISABLED", {}, PLAIN],
      ["ssl=false", {}, PLAIN],
      ["sslMode=required", {}, ENCRYPTED],
      ["ssl-ca={ca.crt}", { host: "localhost" }, ENCRYPTED],
      ["ssl-mode=VERIFY_IDENTITY&ssl-ca={ca.crt}", {}, ENCRYPTED],
      ["ssl-cert={client.crt}&ssl-key={client.key}", { clause: "REQUIRE X509" }, ENCRYPTED],
      ["ssl=true", {}, UNTRUSTED],
      ["ssl-mode=VERIFY_IDENTITY", {}, UNTRUSTED],
      ["ssl-ca={other-ca.crt}", {}, UNTRUSTED],
      ["ssl-mode=REQUIRED&ssl-ca={other-ca.crt}", {}, UNTRUSTED],
      ["ssl=true&ssl-ca={ca.crt}", { host: "localhost" }, /^FAILED.*certificate is for another host.*VERIFY_CA/],
      ["ssl-mode=DISABLED", { clause: "REQUIRE SSL" }, /^FAILED.*Access denied.*TLS/],
      ["", { clause: "WITH MAX_QUERIES_PER_HOUR 1" }, /has exceeded.*Raise that limit/],
      // The login has succeeded by the time that the server is found to be the wrong one.
      ["", { scheme: "doris", clause: "REQUIRE SSL" }, /is not Apache Doris/],
      ["ssl-mode=VERIFY_IDENTITY&ssl-ca={ca.crt}", { scheme: "doris" }, /is not Apache Doris/],
      ["ssl-ca={other-ca.crt}", { scheme: "doris" }, UNTRUSTED],
    ])("?%s with %j gives %s", async (query, given, expected) => {
      expect(await attempt(await account(query, given), VERSION)).toMatch(expected);
    });

    test("a server whose TLS is too old is used only where TLS is optional", async () => {
      const [optional, required] = [await account(""), await account("ssl-mode=REQUIRED")];
      const usual = tls.DEFAULT_MIN_VERSION;
      onTestFinished(() => void (tls.DEFAULT_MIN_VERSION = usual));
      tls.DEFAULT_MIN_VERSION = "TLSv1.3";
      expect(await attempt(optional, VERSION)).toMatch(PLAIN);
      expect(await attempt(required, VERSION)).toMatch(/the TLS handshake failed/);
    });

    test("a certificate that fails at one host lets the next be tried", async () => {
      const url = await account("ssl=true&ssl-ca={ca.crt}", { host: "localhost" });
      expect(await attempt({ url, hosts: ["127.0.0.1"] }, VERSION)).toMatch(ENCRYPTED);
    });

    test.each(["e", "seen"])("doctor is clean with only SELECT on %s", async (table) => {
      const [source, target] = [await openMysql((await server()).url), await postgres.open()];
      const url = new URL(await account(""));
      url.pathname = new URL(source.url).pathname;
      await source.sql("CREATE TABLE e (INDEX (ts)) SELECT TIMESTAMP '2025-03-10 10:00:10' AS ts, 4 AS v");
      await source.sql("CREATE VIEW seen AS SELECT * FROM e");
      await source.sql(`GRANT SELECT ON ${table} TO ${url.username}`);
      const across = job({ source: { table }, target: { table: "e_1m", connection: "to" } });
      const tidemark = await between({ connection: url.href }, target, across);
      expect(await troubles(tidemark)).toEqual([]);
      await run(tidemark, "10:01");
      expect(await target.rows("e_1m")).toEqual(["10:00 1 4"]);
    });
  });
});

test.skipIf(!inject("mariadbUrl"))("a server without TLS is used only where TLS is optional", async () => {
  expect(await attempt(inject("mariadbUrl"), VERSION)).toMatch(PLAIN);
  for (const query of ["ssl-mode=REQUIRED", "ssl=true"]) {
    expect(await attempt(`${String(inject("mariadbUrl"))}?${query}`, VERSION)).toMatch(
      /does not offer TLS.*ssl-mode=DISABLED/,
    );
  }
});

describe.skipIf(!inject("mariadbUrl"))("a URL's TLS options", () => {
  test.each([
    ["ssl-mode=on", /unknown value.*VERIFY_IDENTITY/],
    ["ssl-mode=VERIFY_CA", /Add ssl-ca/],
    ["ssl=true&ssl-mode=DISABLED", /Use only ssl-mode/],
    ["ssl-mode=REQUIRED&sslmode=DISABLED", /ssl-mode twice/],
    ["ssl-ca=", /ssl-ca .* is empty/],
    ["ssl-ca=none.pem", /ssl-ca: cannot read none\.pem/],
    ["tls=true", /unknown option.*ssl-mode, ssl-ca/],
  ])("?%s is refused", async (query, expected) => {
    const outcome = await attempt(`${String(inject("mariadbUrl"))}?${query}`, VERSION);
    expect(outcome).toMatch(/^BAD_USAGE/);
    expect(outcome).toMatch(expected);
  });
});
