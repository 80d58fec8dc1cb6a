import { spawnSync } from "node:child_process";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { sql } from "tidemark";
import { describe, expect, onTestFinished, test } from "vitest";
import { compileJob } from "../../src/define/compile.js";
import { signatureOf } from "../../src/engines/sql/signature.js";
import { describeError } from "../../src/errors.js";
import { UTC } from "../../src/time/zone.js";
import { rollup } from "../support/world.js";

const ROOT = fileURLToPath(new URL("../../", import.meta.url));

const bounded = { query: ({ inSpan }) => sql`SELECT ts FROM e WHERE ${inSpan("ts")}` };
const reading =
  (name) =>
  ({ stages }) =>
    sql`SELECT * FROM ${stages[name]}`;

function faultOf(options) {
  try {
    compileJob(rollup(options));
  } catch (error) {
    return describeError(error);
  }
}

describe("a definition with stages", () => {
  test.for([
    [/"stages" goes with "query"/, { stages: { a: bounded } }],
    [/^query: there is no stage "sale"\. Did you mean "sales"/, { stages: { sales: bounded }, query: reading("sale") }],
    [/^query: there is no stage "a"\. Add it/, { query: reading("a") }],
    [
      /^stages.a.query: .*"b" is not filled/,
      { stages: { a: { query: reading("b") }, b: bounded }, query: reading("a") },
    ],
    [/^stages.a.query: .*"a" is not filled/, { stages: { a: { query: reading("a") } }, query: reading("a") }],
    [/no query reads the stage "b"/, { stages: { a: bounded, b: bounded }, query: reading("a") }],
    [/whole source/, { stages: { a: { query: () => sql`SELECT ts FROM e` } }, query: reading("a") }],
    [/"2" is not a stage name/, { stages: { 2: bounded }, query: reading("2") }],
    [/"a b" is not a stage name/, { stages: { "a b": bounded }, query: reading("a b") }],
    [/differ only by letter case/, { stages: { a: bounded, A: bounded }, query: reading("a") }],
    [/Did you mean "distributeBy"/, { stages: { a: { ...bounded, distributedBy: "ts" } }, query: reading("a") }],
    [/stages.a.query: must be a function/, { stages: { a: { query: sql`SELECT 1` } }, query: reading("a") }],
    [/stages.a.query: must be a fragment/, { stages: { a: { query: () => "SELECT 1" } }, query: reading("a") }],
    [
      /17 stages/,
      { stages: Object.fromEntries(Array.from({ length: 17 }, (_, n) => [`s${n}`, bounded])), query: reading("s0") },
    ],
  ])("is refused with %s", ([message, options]) => {
    expect(faultOf(options)).toMatch(message as RegExp);
  });

  test("leaves the signature of a query that has none as stored progress knows it", () => {
    const job = compileJob(rollup({ query: bounded.query }));
    expect(signatureOf(job, job.targets[0], { zone: UTC, table: { name: job.source.table } } as any).rows).toBe(
      "970ab8ff520b630c",
    );
  });

  test("has its stage names checked by an editor", () => {
    const folder = mkdtempSync(join(tmpdir(), "tidemark-test-"));
    onTestFinished(() => rmSync(folder, { recursive: true }));
    writeFileSync(
      join(folder, "job.mts"),
      `import { defineRollup, sql } from ${JSON.stringify(`${ROOT}dist/index.js`)};
      defineRollup({
        name: "e", source: { table: "e" }, target: "t",
        stages: {
          first: { query: ({ inSpan }) => sql\`\${inSpan("ts")}\` },
          second: { query: ({ stages }) => sql\`\${stages.first} \${stages.second}\` },
        },
        query: ({ stages }) => sql\`\${stages.first} \${stages.second} \${stages.third}\`,
      });`,
    );
    const flags = ["--noEmit", "--strict", "--skipLibCheck", "--module", "nodenext", "--pretty", "false"];
    const { stdout } = spawnSync(process.execPath, [`${ROOT}node_modules/typescript/bin/tsc`, ...flags, "job.mts"], {
      cwd: folder,
      encoding: "utf8",
    });
    expect(stdout.trim().split("\n")).toEqual([
      expect.stringMatching(/^job\.mts\(6,.*Property 'second' does not exist/),
      expect.stringMatching(/^job\.mts\(8,.*Property 'third' does not exist/),
    ]);
  });
});
