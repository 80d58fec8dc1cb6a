import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { type AddressInfo, createServer, type Socket } from "node:net";
import { TLSSocket } from "node:tls";
import { inspect } from "node:util";
import { describe, expect, inject, onTestFinished, test, vi } from "vitest";
import type { App } from "../../src/app/app.js";
import { readPassword } from "../../src/engines/password.js";
import { attempt } from "../connect/support.js";
import { makeCertificates } from "../servers/certificates.js";
import { dorisDouble, postgres } from "../support/databases.js";
import { rollup, run, World } from "../support/world.js";
import { between, openDoris, openMariadb, syncTo } from "../sync/scene.js";

const newUser = () => `u_${randomBytes(6).toString("hex")}`;
const as = (url, username) => Object.assign(new URL(url), { username, password: "stale" }).href;

describe.skipIf(!postgres.available)("a password function", () => {
  test("is called once for each new connection to PostgreSQL, and its token is never shown", async () => {
    const db = await postgres.open();
    const user = newUser();
    await db.sql(`CREATE ROLE ${user} SUPERUSER LOGIN PASSWORD 'token-1'`);
    await db.table("e");
    const password = vi.fn(async () => "token-1\n");
    const own = await World.open("postgres", { url: as(db.url, user), password });
    await own.sql("SELECT 1");
    await own.sql("SELECT 1");
    expect(password).toHaveBeenCalledTimes(1);

    await db.sql(`ALTER ROLE ${user} PASSWORD 'token-2'`);
    const refused = await (await own.tidemark()).sql("SELECT 1").catch((error) => error);
    expect(refused.message).toContain("password authentication failed");
    expect(inspect(refused, { depth: 9, showHidden: true })).not.toContain("token-1");
    password.mockResolvedValue("token-2");
    await run(await own.tidemark(rollup()), "10:00");

    password.mockRejectedValue(new Error("cannot renew token-2 with key K3Y"));
    const tidemark = (await own.tidemark(rollup())) as App;
    const heard = [];
    tidemark.events.on("pass", (report) => heard.push(report.error));
    tidemark.events.on("retry", (_, error) => heard.push(inspect(error, { depth: 9 })));
    const { passes } = await tidemark.run();
    expect(passes[0].error).toContain('"password" function failed: cannot renew *** with key K3Y');
    expect(heard.length).toBeGreaterThan(1);
    for (const text of heard) expect(text).toMatch(/^(?!.*(token-2|K3Y)).*"password" function failed/s);
  });

  test.skipIf(!inject("mariadbUrl"))("gives MariaDB the newest token", async () => {
    const db = await openMariadb();
    const user = newUser();
    let token = "token-1";
    await db.sql(`CREATE USER ${user}@'127.0.0.1' IDENTIFIED BY '${token}'`);
    const own = await World.open("mysql", { url: as(inject("mariadbUrl"), user), password: () => token });
    expect(await own.query("SELECT 1")).toEqual(["1"]);
    await db.sql(`ALTER USER ${user}@'127.0.0.1' IDENTIFIED BY 'token-2'`);
    await expect(own.sql("SELECT 1")).rejects.toThrow("Access denied");
    token = "token-2";
    expect(await own.query("SELECT 1")).toEqual(["1"]);
  });

  test.skipIf(!dorisDouble.available)("serves Doris and its Stream Load", async () => {
    const [source, { doris, world }] = [await postgres.open(), await openDoris({ http: true, password: "t:ken" })];
    await source.table("e");
    await source.insert("e", "10:00:10=1");
    const connection = { ...world.connection, url: as(doris.url, "root"), password: async () => "t:ken" };
    await run(await between(source, { connection, dialect: "doris" }, syncTo()), "10:01");
    expect(doris.streamLoad.loads).not.toEqual([]);
    expect(await world.rows("c", "ts, v")).toEqual(["10:00:10 1"]);
  });
});

test("a password function that hangs, throws at once or gives no text has a clear error", async () => {
  for (const url of ["postgres://u@127.0.0.1:1/db", "doris://u@127.0.0.1:1", "mysql://u@127.0.0.1:1"]) {
    expect(await attempt({ url, password: () => ({ token: "t0ken" }) }, "SELECT 1")).toMatch(
      /gave no text\. Return the password as a string\.$/,
    );
    expect(await attempt({ url, password: () => JSON.parse("") }, "SELECT 1")).toMatch(
      /^UNREACHABLE.*function failed: Unexpected end/,
    );
  }
  expect(await attempt({ url: "embedded::memory:", password: "p" }, "SELECT 1")).toMatch(/embedded database has none/);
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  const waiting = readPassword(() => new Promise(() => {})).catch((error) => error);
  await vi.advanceTimersByTimeAsync(10_000);
  expect(await waiting).toMatchObject({ code: "UNREACHABLE", message: expect.stringContaining("no answer in 10 s") });
});

test("a server that asks for the token in clear text gets it only if its certificate was checked", async () => {
  const certificates = await makeCertificates();
  onTestFinished(() => certificates.stop());
  const [key, cert] = ["server.key", "server.crt"].map((name) => readFileSync(certificates.path(name)));
  const packet = (sequence, text) =>
    Buffer.concat([Buffer.from([text.length, 0, 0, sequence]), Buffer.from(text, "latin1")]);
  // Protocol 10, with the flags for version 4.1, TLS, secure logins and plugins.
  const greeting = `\n8.4.0\0\x01\0\0\x0012345678\0\0\x8a\x21\0\0\x08\0\x15${"\0".repeat(10)}123456789012\0mysql_native_password\0`;
  const received = [];
  async function logIn(socket: Socket) {
    socket.on("error", () => {}).write(packet(0, greeting));
    // The request for TLS has 36 bytes, and the handshake follows it at once.
    while (!socket.read(36)) await once(socket, "readable");
    const secure = new TLSSocket(socket, { isServer: true, key, cert }).on("error", () => {});
    await once(secure, "data");
    secure.write(packet(3, "\xfemysql_clear_password\0"));
    received.push(String((await once(secure, "data"))[0]).slice(4));
    secure.end(packet(5, "\xff\x15\x04#28000Access denied"));
  }
  const server = createServer((socket) => void logIn(socket).catch(() => {}));
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close());
  const url = `mysql://u@127.0.0.1:${(server.address() as AddressInfo).port}`;
  const tryWith = (query) => attempt({ url: `${url}?${query}`, password: () => "t0ken" }, "SELECT 1");
  expect(await tryWith("ssl-mode=REQUIRED")).toMatch(/^FAILED.*in clear text.*ssl-mode=VERIFY_IDENTITY/);
  expect(received.join()).not.toContain("t0ken");
  expect(await tryWith(`ssl-ca=${certificates.path("ca.crt")}`)).toMatch(/Access denied/);
  expect(received.at(-1)).toBe("t0ken\0");
});
