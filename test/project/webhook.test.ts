import { once } from "node:events";
import { createServer } from "node:http";
import { inspect } from "node:util";
import { runInNewContext } from "node:vm";
import { createTidemark, sql } from "tidemark";
import { beforeEach, describe, expect, onTestFinished, test, vi } from "vitest";
import { loadProject } from "../../src/project/load.js";
import { blocksOf } from "../cli/pages.js";
import { until } from "../operations/rig.js";
import { startProxy } from "../servers/proxy.js";
import { project } from "../support/cli.js";
import { dorisDouble, postgres, realDorisIfSet } from "../support/databases.js";
import { at, rollup, run } from "../support/world.js";

const SECRET = "T0PSECRET";

/** `answer` is a status, or "never". `bodies` are those that it took. */
async function startReceiver() {
  const receiver = {
    answer: 200,
    bodies: [],
    tries: 0,
    headers: {},
    url: "",
    states: () => receiver.bodies.map(({ state }) => state),
  };
  const answer = async (request, response) => {
    const body = JSON.parse(Buffer.concat(await request.toArray()).toString());
    receiver.tries += 1;
    receiver.headers = request.headers;
    if (receiver.answer === 200) receiver.bodies.push(body);
    if (receiver.answer !== "never") response.writeHead(receiver.answer).end(`no such hook: ${request.url}`);
  };
  const server = createServer((request, response) => void answer(request, response)).listen(0, "127.0.0.1");
  await once(server, "listening");
  onTestFinished(() => server.close().closeAllConnections());
  receiver.url = `http://user:${SECRET}@127.0.0.1:${server.address().port}/hooks/${SECRET}`;
  return receiver;
}

async function open(connection, webhook, job = rollup()) {
  const tidemark = await createTidemark({
    connections: { default: connection },
    jobs: [job],
    webhook,
    metrics: { listen: false },
  });
  onTestFinished(() => tidemark.close());
  const warnings = [];
  tidemark.observer.warn = (message) => warnings.push(message);
  return { tidemark, warnings };
}

/** One `tidemark run` from cron, in a process that knows nothing of the last. */
async function cron(connection, webhook, now, job = rollup()) {
  const { tidemark, warnings } = await open(connection, webhook, job);
  await tidemark.run({ now: at(now) });
  await tidemark.close();
  return warnings;
}

async function withSource(database) {
  const db = await database.open();
  await db.table("e");
  await db.insert("e", "09:59=1");
  return db;
}

beforeEach(() => {
  vi.stubEnv("TMPDIR", project());
  return () => vi.unstubAllEnvs();
});

for (const database of [postgres, dorisDouble, ...realDorisIfSet]) {
  test.skipIf(!database.available)(
    `on ${database.name}, runners on many hosts tell of a failure and its end once`,
    async () => {
      const [db, receiver] = [await withSource(database), await startReceiver()];
      const everywhere = async (now) => {
        const hosts = [];
        for (const _ of [1, 2]) {
          vi.stubEnv("TMPDIR", project());
          hosts.push(cron(db.connection, { url: receiver.url }, now));
          await Promise.resolve();
        }
        await Promise.all(hosts);
      };
      await cron(db.connection, { url: receiver.url }, "10:00");
      await db.sql("DROP TABLE e");
      for (const now of ["10:01", "10:02"]) await everywhere(now);
      await db.table("e");
      await db.insert("e", "09:59=1");
      await everywhere("10:03");
      const example = JSON.parse(blocksOf("docs/webhook.md", "json")[0].replaceAll("calls", "e"));
      expect(receiver.bodies).toEqual([
        {
          ...example,
          ...(database !== postgres && { text: expect.any(String), error: expect.stringContaining("does not exist") }),
          at: expect.any(String),
        },
        { text: "Tidemark: e has recovered.", job: "e", state: "ok", error: null, at: expect.any(String) },
      ]);
      expect(receiver.headers.authorization).toBe(`Basic ${btoa(`user:${SECRET}`)}`);
    },
  );
}

describe.skipIf(!postgres.available)("the webhook", () => {
  test("tells once of a database that is unreachable under cron, and of its return", async () => {
    const [db, receiver] = [await withSource(postgres), await startReceiver()];
    const proxy = await startProxy(db.url);
    onTestFinished(() => proxy.stop());
    const url = Object.assign(new URL(proxy.url), { password: new URL(db.url).password || SECRET });
    proxy.isRefusing = true;
    for (const now of ["10:00", "10:01"]) await cron(url.href, { url: receiver.url }, now);
    expect(receiver.states()).toEqual(["failing"]);
    proxy.isRefusing = false;
    for (const now of ["10:02", "10:03"]) await cron(url.href, { url: receiver.url }, now);
    expect(receiver.states()).toEqual(["failing", "ok"]);
    expect(JSON.stringify(receiver.bodies)).not.toContain(`:${url.password}@`);
  });

  test("gives a hold's ways out, as status does until retention ends the hold", async () => {
    const [db, receiver] = [await withSource(postgres), await startReceiver()];
    const errorsOf = async (job) => {
      const { tidemark } = await open(db.connection, undefined, job);
      return (await tidemark.status()).jobs[0].passes.flatMap(({ error }) => error ?? []).join("\n");
    };
    await db.insert("e", "03-01 09:00=0");
    await cron(db.connection, { url: receiver.url }, "10:00");
    await db.sql("DELETE FROM e WHERE v = 0");
    await cron(db.connection, { url: receiver.url }, "10:01");
    expect(receiver.bodies).toMatchObject([{ state: "failing", error: expect.stringContaining("--force") }]);
    expect(await errorsOf(rollup())).toBe(receiver.bodies[0].error);
    const expiring = rollup({ source: { retention: "1d" } });
    await cron(db.connection, { url: receiver.url }, "10:02", expiring);
    expect(receiver.states()).toEqual(["failing", "ok"]);
    expect(await errorsOf(expiring)).toMatch(/^e_1m is held from .* counted there$/);
  });

  test("keeps what a receiver refuses, in order, and shows neither its URL nor a row", async () => {
    const [db, receiver] = [await withSource(postgres), await startReceiver()];
    const job = rollup({ source: { where: sql`CASE WHEN v > 1 THEN ('ann@example.com' || v)::int END IS NULL` } });
    const step = (now) => cron(db.connection, { url: receiver.url }, now, job);
    await step("10:00");
    receiver.answer = 503;
    await db.insert("e", "10:00=2");
    expect(await step("10:01")).toEqual(["the webhook answered 503. Its notices are kept, and sent again later."]);
    await db.sql("DELETE FROM e WHERE v = 2");
    await step("10:02");
    receiver.answer = 200;
    for (const now of ["10:03", "10:04"]) await step(now);
    expect(receiver.states()).toEqual(["failing", "ok"]);
    expect(receiver.bodies[0].error).toContain("invalid input syntax");
    expect(JSON.stringify(receiver.bodies)).not.toContain("example.com");
  });

  test("under start, a receiver that never answers holds up no pass, and gets the notice later", async () => {
    const [db, receiver] = [await withSource(postgres), await startReceiver()];
    receiver.answer = "never";
    const { tidemark, warnings } = await open(
      db.connection,
      { url: receiver.url },
      rollup({ schedule: "* * * * * *", sweeps: false }),
    );
    const outcomes = [];
    tidemark.on("pass", ({ outcome }) => outcomes.push(outcome));
    await db.sql("ALTER TABLE e RENAME TO away");
    await tidemark.start();
    await until("the first POST", () => receiver.tries > 0);
    await db.sql("ALTER TABLE away RENAME TO e");
    await until("a pass", () => outcomes.includes("success"));
    receiver.answer = 200;
    await until("both notices", () => receiver.bodies.length === 2);
    expect(receiver.states()).toEqual(["failing", "ok"]);
    expect(warnings).toEqual(["the webhook did not answer in 5s. Its notices are kept, and sent again later."]);
  });

  test("sends the body of the docs' example, or the default if a body throws", async () => {
    const [db, receiver] = [await postgres.open(), await startReceiver()];
    vi.stubEnv("WEBHOOK_URL", receiver.url);
    const { config } = await loadProject({
      config: `${project({ "c.ts": blocksOf("docs/webhook.md", "ts")[1] })}/c.ts`,
    });
    await cron(db.connection, config.webhook, "10:00");
    await db.table("e");
    const body = () => Promise.reject(new Error("oops"));
    expect(await cron(db.connection, { url: receiver.url, body }, "10:01")).toEqual([expect.stringContaining("oops")]);
    expect(receiver.bodies).toMatchObject([{ content: expect.stringContaining("e is failing") }, { state: "ok" }]);
  });

  test("warns if its URL is unset, and refuses a bad one without showing it", async () => {
    const db = await withSource(postgres);
    expect(await cron(db.connection, { url: undefined }, "10:00")).toEqual([expect.stringContaining("has no URL")]);
    const url = `http://127.0.0.1/${SECRET}`;
    for (const webhook of [
      { url: url.slice(7) },
      url,
      [url],
      { url: [url] },
      { url: new URL(url) },
      { URL: url },
      { body: url },
    ]) {
      const error = await createTidemark({ jobs: [], webhook }).catch((thrown) => thrown);
      expect(error.message).toMatch(/^webhook/);
      expect(inspect(error)).not.toContain(SECRET);
    }
  });

  test("a listener that throws, rejects or changes its report harms nothing", async () => {
    const db = await withSource(postgres);
    const { tidemark, warnings } = await open(db.connection, undefined);
    const heard = [];
    tidemark.on("pass", (pass) => {
      pass.outcome = "failure";
      throw new Error("thrown");
    });
    tidemark.on("pass", () => Promise.reject(new Error("rejected")));
    const stop = tidemark.on("pass", (pass) => heard.push(pass));
    const passes = await run(tidemark, "10:00");
    stop();
    await run(tidemark, "10:01");
    expect(heard).toEqual(passes);
    expect(new Set(warnings)).toEqual(
      new Set(["thrown", "rejected"].map((text) => `a listener of "pass" failed: ${text}`)),
    );
    expect(() => tidemark.on("passes", () => {})).toThrow('there is no event "passes"');

    const print = vi.fn();
    runInNewContext(blocksOf("docs/webhook.md", "js")[0], { tidemark, console: { error: print } });
    await db.sql("DROP TABLE e");
    await tidemark.run({ now: at("10:02") });
    expect(print.mock.calls).toEqual([[expect.stringMatching(/^e: .*does not exist/)]]);
  });
});
