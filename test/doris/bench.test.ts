import { expect, test } from "vitest";
import { raceOnDoris } from "../../bench/doris/tick.js";
import { mariadbUrl, sentDuring, setUp } from "./harness.js";

test.skipIf(!mariadbUrl)("the benchmark's contenders agree, and it writes only databases that it drops", async () => {
  const { doris, rows } = await setUp({ backends: 1, tables: [] });
  const sent = await sentDuring(doris, async () => {
    const costs = await raceOnDoris(doris.url, { rows: 1000, rounds: 1, countsScans: false });
    expect(costs["subquery anchor"]).toMatchObject({ statements: 1, "source partitions": 61 });
    expect(costs["our tick, new rows"]).toMatchObject({ "labels beside the targets": 3, "source partitions": 1 });
  });
  const writes = sent.filter(({ kind }) => !/^(select|set|show|explain|desc)/.test(kind));
  expect(writes.filter(({ sql }) => !/^[A-Z ]+ `?tidemark_bench_/.test(sql))).toEqual([]);
  expect((await rows("SHOW DATABASES")).flat()).toEqual(["dw"]);
});
