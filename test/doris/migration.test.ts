import { readFileSync } from "node:fs";
import { createJiti } from "jiti";
import * as api from "tidemark";
import { describe, expect, test } from "vitest";
import { imported } from "../import/harness.js";
import { at, expectSuccess, mariadbUrl, sentDuring, setUp } from "./harness.js";

const FILE = readFileSync(new URL("../import/minute-counts.sql", import.meta.url), "utf8");

describe.skipIf(!mariadbUrl)("moving from CREATE JOB", () => {
  test("the imported job adopts its target unaltered, and repairs the counts that were too low", async () => {
    const [tables, oldInsert] = FILE.split(/CREATE JOB .* DO/);
    // Doris now wants brackets round the partition expression.
    const { doris, rows, open } = await setUp({ tables: [tables.replace(/RANGE (date_trunc\(.*?\))/g, "RANGE ($1)")] });
    await rows(
      `INSERT INTO target_table VALUES ('${at("09:59:00")}', 0); INSERT INTO source_table VALUES ('${at("09:59:30")}', 'a')`,
    );
    for (let minute = 10; minute < 22; minute++) {
      await rows(
        `INSERT INTO source_table VALUES ('${at(`10:${minute}:00`)}', 'a'), ('${at(`10:${minute}:30`)}', 'b')`,
      );
      await rows(oldInsert);
    }
    const stored = () => rows("SELECT ge_time, biz_count FROM target_table ORDER BY 1");
    const right = await rows("SELECT date_trunc(ge_time, 'minute'), count(*) FROM source_table GROUP BY 1 ORDER BY 1");
    const tooLow = (await stored()).filter(([, count], index) => Number(count) < Number(right[index][1]));
    expect(tooLow).toHaveLength(6);
    const shape = await rows("SHOW CREATE TABLE target_table");

    const { file } = await imported(FILE);
    const tidemark = await open(
      await createJiti(file, { virtualModules: { tidemark: api } }).import(file, { default: true }),
    );
    let result;
    const sent = await sentDuring(doris, async () => {
      const { jobs } = await tidemark.apply({ now: at("10:22"), adopt: true });
      expect(await rows(`SELECT ge_time, biz_count FROM ${jobs[0].adoptions[0].savedIn} ORDER BY 1`)).toEqual(tooLow);
      result = await tidemark.run({ now: at("10:22") });
    });

    expectSuccess(result);
    expect(await stored()).toEqual(right);
    expect(result.passes.reduce((sum, { rowsWritten }) => sum + rowsWritten, 0)).toBe(tooLow.length);
    expect(sent.filter(({ kind, table }) => /^(alter|create|drop)/.test(kind) && table === "dw.target_table")).toEqual(
      [],
    );
    expect(await rows("SHOW CREATE TABLE target_table")).toEqual(shape);
  });
});
