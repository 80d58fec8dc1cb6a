import { describe } from "vitest";
import type { Database } from "../support/databases.js";
import { adoption } from "./adoption.js";
import { audit } from "./audit.js";
import { breakdowns } from "./breakdowns.js";
import { buckets } from "./buckets.js";
import { bystanders } from "./bystanders.js";
import { calendars } from "./calendars.js";
import { changes } from "./changes.js";
import { dedupe } from "./dedupe.js";
import { dependencies } from "./dependencies.js";
import { guard } from "./guard.js";
import { history } from "./history.js";
import { horizon } from "./horizon.js";
import { levels } from "./levels.js";
import { lifecycle } from "./lifecycle.js";
import { measures } from "./measures.js";
import { mergedMeasures } from "./merged-measures.js";
import { ownership } from "./ownership.js";
import { passes } from "./passes.js";
import { queries } from "./queries.js";
import { refusals } from "./refusals.js";
import { removal } from "./removal.js";
import { repairs } from "./repairs.js";
import { revisions } from "./revisions.js";
import { stages } from "./stages.js";
import { types } from "./types.js";
import { windows } from "./windows.js";

/** What every engine must do. */
export function conformance(database: Database) {
  describe.skipIf(!database.available)(database.name, () => {
    for (const part of [
      buckets,
      calendars,
      passes,
      horizon,
      guard,
      audit,
      adoption,
      ownership,
      bystanders,
      repairs,
      measures,
      mergedMeasures,
      levels,
      breakdowns,
      dedupe,
      dependencies,
      changes,
      revisions,
      history,
      lifecycle,
      windows,
      stages,
      removal,
      refusals,
      types,
      queries,
    ]) {
      describe(part.name, () => part(database));
    }
  });
}
