import { setTimeout as sleep } from "node:timers/promises";
import fc from "fast-check";
import { describe, expect, test, vi } from "vitest";
import { createDorisDatabase } from "../../src/engines/doris/database.js";
import { LEASE_MS } from "../../src/engines/doris/state.js";
import { gate } from "./double/index.js";
import { ADOPTED, at, DATA_LOAD, EVENTS, expectSuccess, isSpend, job, mariadbUrl, setUp } from "./harness.js";

// A crash closes a runner's engine under it, which `close` never would.
vi.mock("../../src/engines/doris/database.js", { spy: true });

const HISTORIES = Number(process.env.TIDEMARK_TEST_HISTORIES ?? 12);
const ROUNDS = 5;
const SWITCHES = [
  "disconnectCancelsInsert",
  "provenEmptyInsertUsesLabel",
  "labelErrorNamesTransaction",
  "committedAsError",
  "showsAbortedLoads",
];
const ERRORS = [
  "[E-235]version count exceed limit",
  "memory tracker limit exceeded",
  "Node catalog is not ready",
  "exceed limit usage",
];

/** Gives whole numbers below a limit. The seed fixes the choices, though not how two runners' statements interleave. */
function dice(seed) {
  const rolls = fc.sample(fc.noBias(fc.nat()), { seed, numRuns: 2000 });
  let next = 0;
  const below = (limit) => rolls[next++ % rolls.length] % limit;
  return { below, pick: (list) => list[below(list.length)] };
}

const clockText = (second) => new Date(Date.parse("2025-03-10T09:55:00Z") + second * 1000).toISOString().slice(11, 19);

/**
 * Rows change only within a tick's reach, or under a re-run, and there are no sweeps. So nothing mends a write that
 * was lost or landed late.
 */
async function history(seed, onEnd) {
  const { below, pick } = dice(seed);
  const { doris, open, insert, rows, expectEqualToSource } = await setUp({
    ...Object.fromEntries(SWITCHES.map((name) => [name, below(2) === 0])),
    tables: seed % 2 ? [EVENTS] : [EVENTS, ADOPTED],
    frontEnds: 3,
    onEnd,
  });
  // The clock's jumps must not time out the test's own statements.
  await rows("SET insert_visible_timeout_ms = 86400000, insert_timeout = 86400, query_timeout = 86400");
  const definition = job({ lookback: "1m", levels: { "1h": "hours" } });
  const urls = [0, 1].map((index) => `doris://root@${doris.frontEnds[index].host}/dw`);
  const runners = await Promise.all(urls.map((url) => open(definition, { url })));
  const pending = [];
  const later = (ms) => {
    const held = gate();
    pending.push(sleep(ms).then(held.release));
    return held;
  };
  // An orphaned load lands at the worst time: when nobody waits for it, that is after all the work that followed.
  const orphans = [];
  const orphan = (label) => orphans[orphans.push({ ...gate(), label, polls: 0 }) - 1];
  const settle = async () => {
    for (const { release } of orphans.splice(0)) release();
    await Promise.all([...pending, sleep(100)]);
  };
  const crash = (index) => {
    const { calls, results } = vi.mocked(createDorisDatabase).mock;
    void results[calls.findLastIndex(([{ url }]) => url === urls[index])].value.close();
    pending.push(open(definition, { url: urls[index] }).then((fresh) => (runners[index] = fresh)));
  };
  const expire = () => doris.clock.advance(LEASE_MS + 1000);
  const outlivesCrash = ({ frontEnd, label }) => {
    crash(frontEnd);
    return { hold: { [pick(["start", "running", "running", "running"])]: orphan(label) } };
  };
  const faults = [
    () => ({ cut: pick(["start", "running", "reply"]) }),
    () => ({ cut: "running", hold: { running: later(below(200)) } }),
    () => ({ cut: "start", hold: { start: later(below(600)) } }),
    () => ({ visibleAfter: later(below(200)) }),
    () => ({ fail: pick(ERRORS), failAt: pick(["start", "running"]) }),
    () => doris.evictLabels(),
    () => void pending.push(doris.compact()),
    // A pause that outlasts the lease.
    () => (expire(), { hold: { [pick(["start", "running", "reply"])]: later(below(300)) } }),
    outlivesCrash,
  ];
  let isStormy = true;
  let struck = 0;
  doris.onStatement((statement) => {
    const { frontEnd, kind, label } = statement;
    const awaited = isSpend(statement) ? orphans.filter((each) => each.label === label) : [];
    for (const each of awaited) if (++each.polls > 3) each.release();
    if (frontEnd === 2 || !isStormy) return undefined;
    if (DATA_LOAD(statement) && below(4) === 0) return (struck++, outlivesCrash(statement));
    if (below(kind === "insert" ? 4 : 80) > 0) return undefined;
    struck++;
    return kind === "insert" ? pick(faults)(statement) : { cut: "reply" };
  });
  // Without this, whoever follows a crash would wait for its lease in real time.
  const passing = setInterval(expire, 400);
  onEnd(() => {
    clearInterval(passing);
    doris.log.length = 0;
  });

  const change = async (from, to) => {
    await insert(...[1, 2, 3].map(() => [clockText(from + below(to - from)), pick(["a", "b", null]), below(100)]));
    await rows(
      `DELETE FROM events WHERE ts >= '${at(clockText(from))}' AND ts < '${at(clockText(to))}' AND v < ${below(70)}`,
    );
  };
  let second = 60;
  for (let round = 0; round < ROUNDS; round++) {
    const previous = second;
    second += 60 * (1 + below(2));
    await change(previous - 60, second);
    const now = at(clockText(second));
    await Promise.all([runners[0].run({ now }), sleep(below(60)).then(() => runners[1].run({ now }))]);
    const extra = below(10);
    if (extra < 2) {
      await change(0, second);
      const rerun = () => pick(runners).rerun("totals", { from: at(clockText(0)), to: now, now });
      while ((await rerun().catch(() => undefined))?.passes[0].outcome !== "success") await sleep(1);
    } else if (extra === 2) {
      await settle();
      await rows("CREATE DATABASE IF NOT EXISTS tidemark; DROP TABLE IF EXISTS tidemark.jobs");
      const adopt = () => pick(runners).apply({ now, adopt: true });
      while (((await adopt().catch(() => undefined))?.jobs.length ?? 0) === 0) await sleep(1);
    }
  }
  isStormy = false;
  clearInterval(passing);
  await Promise.all(pending);
  expire();
  expectSuccess(await runners[0].run({ now: at(clockText(second + 60)) }));
  await settle();
  await expectEqualToSource();
  await expectEqualToSource("hours", "hour");
  expect(struck).toBeGreaterThan(0);
}

describe.skipIf(!mariadbUrl)("two runners under random faults", () => {
  const seeds = Array.from({ length: HISTORIES }, (_, index) => index + 1);
  test.concurrent.for(seeds)("end equal to a GROUP BY over the source: seed %i", (seed, { onTestFinished }) =>
    history(seed, onTestFinished),
  );
});
