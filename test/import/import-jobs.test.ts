import { mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import fc from "fast-check";
import { createJiti } from "jiti";
import { describe, expect, test } from "vitest";
import { importJobs } from "../../src/import/import-jobs.js";
import { imported, job, project, refusal } from "./harness.js";

const minuteCounts = readFileSync(new URL("minute-counts.sql", import.meta.url), "utf8");

describe("a hand-written minute count", () => {
  test("becomes a job file", async () => {
    const { name, file, target, text, skipped } = await imported(minuteCounts);
    expect([name, basename(file), target, skipped]).toEqual(["minute_counts", "minute_counts.ts", "target_table", []]);
    expect(text).toBe(`// Imported from the Doris job minute_counts.
import { count, defineRollup } from "tidemark";

export default defineRollup({
  name: "minute_counts",
  source: {
    table: "source_table",
    timeColumn: "ge_time",
  },
  target: "target_table",
  grain: "1m",
  measures: {
    biz_count: count(),
  },
  schedule: "* * * * *",
  lookback: "5m",
});
`);
  });

  test("comes with its two faults and the cut-over steps in order", async () => {
    const { notes, cutOver } = await imported(minuteCounts);
    expect(notes).toEqual([
      expect.stringMatching(/`>`.*too low.*first run repairs/),
      expect.stringContaining("empty target"),
    ]);
    expect(cutOver).toEqual(
      [
        "source.retention",
        "tidemark plan minute_counts",
        "PAUSE JOB WHERE jobname = 'minute_counts';",
        "needs ADMIN_PRIV): tidemark apply minute_counts --adopt",
        "tidemark run minute_counts",
        "tidemark start",
        "DROP JOB WHERE jobname = 'minute_counts';",
      ].map((command) => expect.stringContaining(command)),
    );
  });

  test.each([
    ["CRLF and a BOM", (sql) => `\uFEFF${sql.replaceAll("\n", "\r\n")}`],
    ["lower case", (sql) => sql.toLowerCase()],
    ["upper case", (sql) => sql.replace(/date_trunc|minutes_add|max|count\(|'minute'/g, (word) => word.toUpperCase())],
    ["a column in another case", (sql) => sql.replaceAll("(ge_time, 'minute')", "(GE_TIME, 'minute')")],
    ["backticks", (sql) => sql.replace(/ge_time|\w+_table|minute_counts|biz_count/g, "`$&`")],
    ["comments", (sql) => sql.replace("\nFROM", " # it's; here\n/* a ; 'b\n */ FROM --c;`\n")],
    ["an ordinal", (sql) => sql.replace(/GROUP BY .*/, "GROUP BY 1")],
    ["an alias", (sql) => sql.replace("AS ge_time", "minute").replace(/GROUP BY .*/, "GROUP BY minute;")],
    ["another spelling in GROUP BY", (sql) => sql.replace(/GROUP BY .*/, "GROUP BY (date_trunc('MINUTE', ge_time));")],
    ["an ORDER BY", (sql) => sql.replace(/;\n$/, " ORDER BY 1 DESC;")],
    ["a label and parentheses", (sql) => sql.replace("\nSELECT", " WITH LABEL l (SELECT").replace(/;\n$/, ");")],
  ])("reads the same with %s", async (_, respell) => {
    expect(respell(minuteCounts)).not.toBe(minuteCounts);
    expect((await imported(respell(minuteCounts))).text).toBe((await imported(minuteCounts)).text);
  });
});

describe("files", () => {
  const two = job() + job({ name: "second", into: "others (t, n)", where: "" });

  test("each job gets a file, and other statements are named without their strings", async () => {
    const { sqlFile, jobsFolder } = project(
      `USE dw;\nCREATE USER u IDENTIFIED BY 'secret';\nINSERT INTO b SELECT * FROM a;\n${two}`,
    );
    const { jobs, skipped } = await importJobs(sqlFile, jobsFolder);
    expect(readdirSync(jobsFolder)).toEqual(["counts.ts", "second.ts"]);
    expect(skipped).toEqual(["line 1: USE dw", "line 2: CREATE USER u IDENTIFIED BY", "line 3: INSERT INTO b"]);
    expect(jobs[0].notes).toContainEqual(expect.stringContaining("USE dw"));
  });

  test("an existing file is kept, and no other is left behind", async () => {
    const { sqlFile, jobsFolder } = project(two);
    mkdirSync(jobsFolder);
    writeFileSync(join(jobsFolder, "second.ts"), "mine");
    await expect(importJobs(sqlFile, jobsFolder)).rejects.toThrow(/second\.ts already exists/);
    expect(readdirSync(jobsFolder)).toEqual(["second.ts"]);
    expect(readFileSync(join(jobsFolder, "second.ts"), "utf8")).toBe("mine");
  });

  test("one bad job stops them all, and each construct is named with its line and remedy", async () => {
    const bad = job({ name: "bad", into: "b (t, n)", where: "expires > now()", tail: "HAVING count(*) > 1 LIMIT 5" });
    const message = await refusal(job() + bad);
    expect(message).toContain("job bad, line 12: cannot translate now() in the filter. Remove it");

    expect(message).toContain("job bad, line 14: cannot translate LIMIT. Remove it");
    expect(message).not.toContain("job counts");
  });

  test.each([
    ["no job", "SELECT 1;", "holds no CREATE JOB"],
    ["nothing", "", "holds no CREATE JOB"],
    ["over 1 MB", job() + " ".repeat(1024 * 1024), "larger than 1 MB"],
    ["UTF-16", Buffer.from(`\uFEFF${job()}`, "utf16le"), "not UTF-8"],
    ["an open quote", job({ where: "a = 'b" }), "line 5: cannot translate a ' that is never closed"],
    ["an open comment", `${job()}/* a`, "line 8: cannot translate a /* that is never closed"],
    ["a missing semicolon", `USE dw\n${job()}`, "line 2: cannot translate a CREATE JOB inside another statement"],
    ["a shared target", job() + job({ name: "again" }), "which job counts also writes"],
    ["one name twice", two.replace("second", "COUNTS"), "the same file name as job counts"],
    ["sixty faults", job({ where: Array(60).fill("a > now()").join(" AND ") }), "and 10 more."],
    ["deep nesting", job({ where: `${"(".repeat(9000)}a${")".repeat(9000)}` }), "nested more than 200 deep"],
    ["a long chain", job({ where: `a${" + a".repeat(9000)}` }), "nested more than 200 deep"],
  ])("a file with %s is refused", async (_, sql, message) => {
    expect(await refusal(sql)).toContain(message);
  });

  test("a path that cannot be used is named", async () => {
    const { folder, sqlFile, jobsFolder } = project(job());
    await expect(importJobs(join(folder, "gone.sql"), jobsFolder)).rejects.toThrow(/gone\.sql: there is no such file/);
    await expect(importJobs(folder, jobsFolder)).rejects.toThrow(/it is not a file/);
    await expect(importJobs(sqlFile, sqlFile)).rejects.toThrow(/cannot write to/);
  });

  test("a job cut short anywhere before its GROUP BY ends is refused, never half read", async () => {
    const sql = job({
      select: "sum(CASE WHEN cast(a AS INT) IN (1, 2) THEN b END)",
      from: "events e JOIN d ON e.k = d.k",
    });
    for (const { index } of sql.slice(0, sql.lastIndexOf("1")).matchAll(/[ (,]/g)) {
      expect(await refusal(sql.slice(0, index))).toMatch(/cannot translate|no CREATE JOB/);
    }
  });
});

describe("users' text stays text", () => {
  const tidemark = { defineRollup: (fields) => fields, count: () => "count", sql: (...parts) => parts };
  const jiti = createJiti(import.meta.url, { virtualModules: { tidemark }, fsCache: false, moduleCache: false });
  const load = (file) => jiti.import(file, { default: true });

  test("in fragments, names and comments", async () => {
    const pieces = ["\\", "`", "${a}", "$", "{", "'", '"', "\n", "\u2028", "\u001b", "*/", "--", ";", "é", "\\u", "$&"];
    const texts = fc.sample(fc.array(fc.constantFrom(...pieces), { minLength: 3 }), { seed: 7, numRuns: 25 });
    for (const text of [pieces, ...texts].map((parts) => parts.join(""))) {
      const string = `'${text.replace(/[\\']/g, "\\$&")}'`;
      const name = `\`${text.replaceAll("`", "``")}\``;
      // A job refuses a column whose name has a control character.
      const column = `c${text.replace(/\p{Cc}/gu, "")}c`;
      const { file, noted } = await imported(
        job({
          schedule: `EVERY 1 MINUTE COMMENT ${string}`,
          into: `totals (t, \`${column.replaceAll("`", "``")}\`)`,
          where: `${name} = ${string} AND t >= (SELECT ifnull(max(t), ${string}) FROM totals)`,
        }),
      );
      const { source, measures } = await load(file);
      expect(source.where).toEqual([[`${name} = ${string}`]]);
      expect(Object.keys(measures)).toEqual([column]);
      expect(noted).not.toContain("\u001b");
    }
  });

  test.each([
    ["`../it's here`", "it_s_here", "it_s_here.ts", "'../it\\'s here'"],
    ["`--force`", "force", "force.ts", "'--force'"],
    ["dw.d", "dw.d", "dw_d.ts", "'dw.d'"],
  ])("in the job name %s", async (written, name, file, inDoris) => {
    const result = await imported(job({ name: written }));
    expect([result.name, basename(result.file), dirname(result.file)]).toEqual([name, file, result.jobsFolder]);
    expect(result.cutOver.at(-1)).toContain(`jobname = ${inDoris};`);
  });

  test.each(["`..`", "统计", "a".repeat(101), "`a\u001b[2J`"])(
    "a name that cannot be used is refused",
    async (name) => {
      const message = await refusal(job({ name }));
      expect(message).toContain("cannot translate its name");
      expect(message).not.toContain("\u001b");
    },
  );
});
