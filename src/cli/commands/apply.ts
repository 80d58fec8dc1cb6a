import { Command } from "commander";
import type { ApplyOptions } from "../../app/api.js";
import { nowOption, printResult, withApp } from "../context.js";
import { exitCodeOf } from "../exit.js";
import { print, printErrors, printPasses } from "../output.js";
import { printChanges } from "./plan.js";

export function applyCommand(): Command {
  return new Command("apply")
    .description("create what is missing, and follow changed definitions")
    .argument("[job...]", "default: all")
    .option("--adopt", "take tables that have rows or another owner, saving the rows that would change")
    .option(
      "--trust-history",
      "adopt, and take the target's old rows as right, also for an edited dimension or measure",
    )
    .option("--drop-history", "rebuild a table even if some of its history cannot be carried over")
    .addOption(nowOption())
    .action(async (jobs: string[], options: ApplyOptions, command: Command) => {
      const result = await withApp(command, (app) => app.apply({ ...options, jobs }));
      const passes = result.jobs.flatMap((job) => job.passes);
      printResult(command, result, ({ jobs: reports, errors }) => {
        for (const report of reports) printChanges(report);
        if (passes.length > 0) printPasses(passes);
        const ready = reports.filter((report) => exitCodeOf(report.passes) === 0).map(({ job }) => job);
        if (ready.length > 0) print(`Ready for "tidemark run" or "tidemark start": ${ready.join(", ")}.`);
        printErrors(errors);
      });
      process.exitCode = exitCodeOf([...passes, ...(result.errors ?? [])]);
    });
}
