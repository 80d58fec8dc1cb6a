import type { Job, Shape } from "../../../define/job.js";
import type { BoundShape, Slot } from "../layout.js";
import { measuredFields } from "../measures/fields.js";
import type { Holdings } from "../measures/uses.js";
import { aliased, bucketOf, grouped, selectSource, stateFirst } from "../select.js";
import type { BoundSource } from "../source.js";
import { bucketed } from "./buckets.js";

/** A rollup with dimensions and measures, whose GROUP BY is written here. */
export async function bindMeasures(
  job: Job,
  shape: Extract<Shape, { type: "measures" }>,
  source: BoundSource,
  holdings: Holdings,
): Promise<BoundShape> {
  return {
    ...bucketed(source),
    fields: await measuredFields(job, shape, source, holdings),
    rows(bound, layout, spans) {
      const { dialect, time } = bound.source;
      const expression = (slot: Slot): string =>
        time && slot === layout.time
          ? bucketOf(dialect, time.sql, layout.calendar, time.axis, layout.time.axis, spans)
          : slot.field.fromRows;
      return stateFirst(layout, (inner) =>
        grouped(dialect, inner, selectSource(bound, inner, aliased(inner, expression), spans)),
      );
    },
  };
}
