import { Command } from "commander";
import type { EraseResult, Keys } from "../../app/api.js";
import type { Unreached } from "../../run/erase/report.js";
import { keyOption, printResult, withApp } from "../context.js";
import { exitCodeOf } from "../exit.js";
import { print, printErrors, printTable, shortSpans } from "../output.js";

function describeUnreached({ table, spans = [], measures, reason }: Unreached): string {
  const where = table === null ? "" : ` ${table}${spans.length > 0 ? ` from ${shortSpans(spans)}` : ""}`;
  const values = measures ? ` The values of ${measures.join(", ")} may hold the key itself.` : "";
  return `not reached${where}: ${reason.replace(/\.$/, "")}.${values}`;
}

function printErasure({ jobs, dryRun, orphans = [], errors }: EraseResult): void {
  const rows = jobs.flatMap(({ job, tables }) =>
    tables.map(({ table, role, rows: count }) => [job, table, role, count]),
  );
  if (rows.length > 0) printTable(["job", "table", "role", dryRun ? "rows to delete" : "rows deleted"], rows);
  else if (!errors) print("No table has the key's column.");
  for (const { job, recomputed, unreached } of jobs) {
    for (const { target, from, spans } of recomputed) {
      const how = `${dryRun ? "would be" : "was"} recomputed from ${from === "source" ? "the source" : from}`;
      print(`${job}: ${target} ${how}${spans.length > 0 ? `, for ${shortSpans(spans)}` : ""}.`);
    }
    for (const each of unreached) print(`${job}: ${describeUnreached(each)}`);
  }
  for (const { job, targets } of orphans)
    print(
      `${job}: not reached: it has no job file here, so ${targets.join(", ") || "it"} ${targets.length > 1 ? "were" : "was"} not searched.`,
    );
  if (dryRun) print("Nothing was changed. Add --yes to erase.");
  printErrors(errors);
}

export function eraseCommand(): Command {
  return new Command("erase")
    .description("remove one key, such as a tenant, from every table of these jobs")
    .argument("[job...]", "default: all")
    .addOption(keyOption().makeOptionMandatory())
    .option("--yes", "do it; without this, only print what would be removed")
    .action(async (jobs: string[], { key, yes }: { key: Keys; yes?: boolean }, command: Command) => {
      const result = await withApp(command, (app) => app.erase({ jobs, keys: key, yes }));
      printResult(command, result, printErasure);
      process.exitCode = exitCodeOf(result.errors ?? []);
    });
}
