import { inject, onTestFinished } from "vitest";
import { startDoris } from "../doris/double/index.js";
import { dorisDouble } from "../support/databases.js";
import { World } from "../support/world.js";
import { dorisAccess } from "./doris-access.js";
import { imports } from "./doris-imports.js";
import { mainJob } from "./doris-main-job.js";
import { dorisOnly } from "./doris-only.js";
import { changedTargets } from "./doris-targets.js";
import { conformance } from "./suite.js";

/** As most people first meet Doris: one back end, and only a URL. */
async function open() {
  const doris = await startDoris({ mariadbUrl: inject("mariadbUrl"), backends: 1 });
  onTestFinished(() => doris.stop());
  return World.open("doris", { url: doris.url });
}

const database = { ...dorisDouble, open };
conformance(database);
dorisAccess(database);
dorisOnly(database);
changedTargets(database);
mainJob(database);
imports(database);
