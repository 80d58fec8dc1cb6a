import { cpSync, existsSync, mkdirSync, readFileSync, symlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { execute, project, ROOT } from "../support/cli.js";
import { blocksOf } from "./pages.js";

test("the packed tarball, with only its declared dependencies, runs the demo, tests a job with vitest and types both", async () => {
  const [example] = blocksOf("docs/testing.md", "ts");
  const folder = project({
    "package.json": '{ "type": "module" }',
    "good.ts": readFileSync(join(ROOT, "jobs/interface-report.ts"), "utf8"),
    "config.ts": blocksOf("docs/commands.md", "ts")[0],
    "bad.ts": readFileSync(join(ROOT, "jobs/interface-report.ts"), "utf8").replace("dimensions", "dimension"),
    "jobs/calls.ts": blocksOf("README.md", "ts")[0],
    "jobs/calls.test.ts": example,
    "wrong.ts": `${example.replace("./calls.js", "./jobs/calls.js")}
      const { rows } = await testJob(calls, { schema: "" });
      export const text: string = rows[0].calls;`,
  });
  const home = join(folder, "node_modules/tidemark");
  mkdirSync(home, { recursive: true });
  const packed = await execute("npm", ["pack", "--dry-run", "--json", "--ignore-scripts"], ROOT);
  const files = JSON.parse(packed.stdout)[0].files.map(({ path }) => path);
  expect(files.filter((path) => /^(src|test|bench)\//.test(path))).toEqual([]);
  for (const path of files) cpSync(join(ROOT, path), join(home, path));
  const { dependencies, bin, types } = JSON.parse(readFileSync(join(home, "package.json"), "utf8"));
  const copied = [...readFileSync(join(home, "Dockerfile"), "utf8").matchAll(/^COPY (?!--from)(\S+)/gm)];
  expect([types, ...copied.map(([, path]) => path)].filter((path) => !existsSync(join(home, path)))).toEqual([]);
  // npm installs Node's types too, as a peer of mysql2.
  for (const name of [...Object.keys(dependencies), "@types/node", "vitest"]) {
    mkdirSync(dirname(join(folder, "node_modules", name)), { recursive: true });
    symlinkSync(join(ROOT, "node_modules", name), join(folder, "node_modules", name));
  }

  const demo = await execute(process.execPath, [join(home, bin.tidemark), "demo"], folder);
  expect(demo.code).toBe(0);
  expect(demo.stdout).toMatch(
    /window alone: 460 of 1,707 events\.\nTidemark: 1,707 of 1,707 events, and verify is clean\.\n\n\$ tidemark query .*\nevents, by 2h .*\n(.*[┤┼].*\n)+ +2018-01-31 00:00 +2018-02-05 22:00\n$/,
  );
  expect(readFileSync(join(ROOT, "README.md"), "utf8")).toContain(demo.stdout.trim());

  const vitest = await execute(join(ROOT, "node_modules/.bin/vitest"), ["run", "--testTimeout=300000"], folder, {
    NO_COLOR: "1",
  });
  expect(vitest).toMatchObject({ code: 0, stdout: expect.stringMatching(/Tests +1 passed/) });

  const tsc = await execute(
    join(ROOT, "node_modules/.bin/tsc"),
    [
      "--noEmit",
      "--strict",
      "--module",
      "nodenext",
      "good.ts",
      "config.ts",
      "bad.ts",
      "jobs/calls.test.ts",
      "wrong.ts",
    ],
    folder,
  );
  expect(tsc.stdout.trim().split("\n")).toEqual([
    expect.stringMatching(/^bad\.ts.*'dimension'/),
    expect.stringMatching(/^wrong\.ts.*'number' is not assignable to type 'string'/),
  ]);
});
