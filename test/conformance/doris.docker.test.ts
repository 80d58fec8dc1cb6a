import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { containerOnLoopback, dockerAnswers } from "../servers/docker.js";
import { realDoris } from "../support/databases.js";
import { dorisAccess } from "./doris-access.js";
import { imports } from "./doris-imports.js";
import { mainJob } from "./doris-main-job.js";
import { dorisOnly } from "./doris-only.js";
import { dorisOwnership } from "./doris-ownership.js";
import { changedTargets } from "./doris-targets.js";
import { conformance } from "./suite.js";

const IMAGE = process.env.TIDEMARK_TEST_DORIS_IMAGE || "apache/doris:all-in-one-4.1.3";
const MINUTE = 60_000;

let serverUrl = process.env.TIDEMARK_TEST_DORIS_URL?.trim();
let container;
const available = Boolean(serverUrl) || (await dockerAnswers());

if (!available) {
  process.stderr.write("Skipping the suite on a real Doris. To run it: start Docker, or set TIDEMARK_TEST_DORIS_URL\n");
} else if (!serverUrl) {
  // The first run pulls a few gigabytes.
  beforeAll(async () => {
    const { Wait } = await import("testcontainers");
    container = await (await containerOnLoopback(IMAGE, 9030))
      .withWaitStrategy(Wait.forHealthCheck())
      .withStartupTimeout(5 * MINUTE)
      .start();
    serverUrl = `doris://root@127.0.0.1:${container.getMappedPort(9030)}`;
  }, 30 * MINUTE);
  afterAll(() => container?.stop());
}

const database = { ...realDoris({}, () => serverUrl), available, slowTestMs: 60 * MINUTE };

describe.skipIf(!available)("a real Doris", () => {
  test("keeps every assumption that doctor --deep tries", { timeout: 10 * MINUTE }, async () => {
    const { findings } = await (await database.open()).admin.doctor({ deep: true });
    expect(findings.filter(({ severity }) => severity === "error")).toEqual([]);
    expect(findings).toContainEqual(expect.objectContaining({ check: "deep:rollup", severity: "ok" }));
  });
});

conformance(database);
dorisAccess(database);
dorisOnly(database, { isReal: true });
describe.skipIf(!available)("ownership on a real Doris", () => dorisOwnership(database));
changedTargets(database);
mainJob(database);
imports(database);
