import assert from "node:assert/strict";
import { interleave, time } from "../timing.js";
import { countDifferences, DAYS, insertCalls, ORACLE, STORED } from "../workload.js";
import { type Contender, DAY, MINUTE, type Sql } from "./contender.js";
import type { TidemarkContender } from "./tidemark.js";

export type Figures = Record<string, Record<string, number>>;

/** Runs every kind of work on every contender. `calls` already holds the days before `start`. */
export async function race(
  url: string,
  run: Sql,
  contenders: readonly Contender[],
  start: number,
  backfills: number,
): Promise<Figures> {
  const sources = [...new Set(contenders.map(({ source }) => source))];
  for (const { source, prepareSource = "" } of contenders.filter((each) => each.source !== "calls")) {
    await run(`CREATE TABLE ${source} (LIKE calls); ${prepareSource}`);
    await run(`INSERT INTO ${source} TABLE calls; CREATE INDEX ON ${source} (ge_time)`);
    await run(`VACUUM ANALYZE ${source}`);
  }
  let now = start;
  const figures: Figures = {};
  const note = (work: string, medians: Record<string, number>) => {
    figures[work] = medians;
    console.error(
      work,
      JSON.stringify(medians, (_, value) => (typeof value === "number" ? Number(value.toFixed(2)) : value)),
    );
  };
  const check = async (some: readonly Contender[]) => {
    await run(`DROP TABLE IF EXISTS oracle; CREATE UNLOGGED TABLE oracle AS ${ORACLE}`);
    for (const { name } of some) {
      assert.equal(
        await countDifferences(url, STORED.replace("calls_1m", `${name}_1m`), "TABLE oracle"),
        0,
        `${name} is wrong`,
      );
    }
  };

  for (const contender of contenders) if (contender.isBackfillShared) await contender.backfill(now);
  note(
    "backfill",
    await interleave(
      contenders.filter(({ isBackfillShared }) => !isBackfillShared),
      { rounds: backfills },
      async (contender) => {
        await contender.reset();
        await run("CHECKPOINT");
        return time(() => contender.backfill(now));
      },
    ),
  );
  await check(contenders);
  await run("VACUUM ANALYZE");
  await run("CHECKPOINT");

  const window = contenders.find(({ name }) => name === "window") as TidemarkContender;
  note(
    "sweep",
    await interleave([window], { rounds: backfills }, () =>
      time(async () => assert.equal(await window.sweep(now), 0, "a clean sweep wrote rows")),
    ),
  );
  note(
    "audit",
    // Each round is a millisecond later, so that `auditedAt` shows that it finished.
    await interleave([window], { rounds: backfills }, () =>
      time(async () => assert.equal(await window.audit(++now), 0, "a clean audit wrote rows")),
    ),
  );
  now = start;

  const ticking = contenders.filter((each) => "tick" in each || each.isImmediate);
  const insertMs = new Map<string, number>();
  const insert = async (...statements: string[]) => {
    for (const source of sources) {
      insertMs.set(
        source,
        await time(() => run(statements.map((text) => text.replace("INTO calls", `INTO ${source}`)).join("; "))),
      );
    }
  };
  const tick = async (contender: Contender) =>
    contender.isImmediate ? insertMs.get(contender.source) - insertMs.get("calls") : time(() => contender.tick(now));
  const minuteOf = (rows: number, late: number) => {
    now += MINUTE;
    return insert(insertCalls(rows, now - MINUTE, now), insertCalls(late, now - 4 * MINUTE, now - MINUTE));
  };
  note("steady", await interleave(ticking, { rounds: 40, warmUp: 40, before: () => minuteOf(1000, 50) }, tick));
  note(
    "idle",
    await interleave(
      ticking.filter(({ isImmediate }) => !isImmediate),
      { rounds: 20 },
      tick,
    ),
  );
  const afterALull = async () => {
    // So that no window still holds the last busy minute.
    for (let minute = 0; minute < 7; minute++) {
      await minuteOf(1000, 50);
      for (const contender of ticking) await tick(contender);
    }
    await minuteOf(100_000, 50);
  };
  note("busy", await interleave(ticking, { rounds: 5, before: afterALull }, tick));
  await check(ticking);

  const finding = ticking.filter(({ findsLateRows }) => findsLateRows);
  const scatter = () => insert(insertCalls(100, start - DAYS * DAY + MINUTE, start));
  note("scattered", await interleave(finding, { rounds: backfills, before: scatter }, tick));
  await check(finding);
  return figures;
}
