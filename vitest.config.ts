import { fileURLToPath } from "node:url";
import { defineConfig } from "vitest/config";
import { BaseSequencer, type TestSpecification } from "vitest/node";

/** These replace a module. The other files share their worker's modules, which spares each its imports. */
const MOCKING_FILES = ["test/doris/histories.test.ts", "test/sync/histories.test.ts"];

/** Vitest starts the largest files first, but these small ones run the longest. */
class ConformanceFirst extends BaseSequencer {
  override async sort(files: TestSpecification[]): Promise<TestSpecification[]> {
    const rank = ({ moduleId }: TestSpecification): number => (moduleId.includes("/test/conformance/") ? 0 : 1);
    return (await super.sort(files)).toSorted((a, b) => rank(a) - rank(b));
  }
}

const COMMON = {
  alias: {
    "tidemark/testing": fileURLToPath(new URL("src/testing.ts", import.meta.url)),
    tidemark: fileURLToPath(new URL("src/index.ts", import.meta.url)),
  },
  // A worker makes much short-lived garbage, and runs the same code again after minutes without it.
  execArgv: ["--max-semi-space-size=64", "--no-flush-bytecode"],
  // These only end a test that hangs. On a busy machine, a sound one can take minutes.
  testTimeout: 600_000,
  hookTimeout: 300_000,
  expect: { poll: { timeout: 60_000 } },
  unstubEnvs: true,
};

export default defineConfig({
  test: {
    globalSetup: "test/servers/global-setup.ts",
    maxWorkers: 4,
    sequence: { sequencer: ConformanceFirst },
    projects: [
      { test: { ...COMMON, name: "shared", include: ["test/**/*.test.ts"], exclude: MOCKING_FILES, isolate: false } },
      { test: { ...COMMON, name: "isolated", include: MOCKING_FILES } },
    ],
  },
});
