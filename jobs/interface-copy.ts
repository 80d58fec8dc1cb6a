import { defineSync } from "tidemark";

// Every call, copied to a table of the same shape. Calls that are alike in every column are all kept.
// The target may be a DUPLICATE KEY table that exists. If calls are often changed or deleted, let Tidemark create it.
export default defineSync({
  name: "interface_copy",
  source: { table: "source_interface_report", timeColumn: "ge_time", retention: "30d" },
  target: "target_interface_report",
});
