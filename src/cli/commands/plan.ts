import { Command } from "commander";
import type { PlanOptions } from "../../app/api.js";
import type { ApplyReport } from "../../run/report.js";
import { nowOption, printResult, withApp } from "../context.js";
import { exitCodeOf } from "../exit.js";
import { print, printErrors, shortSpans, warn } from "../output.js";

export function printChanges({ job, changes, notes, ddl }: ApplyReport): void {
  if (changes.length > 0) print(`-- ${job} has changed: ${changes.join(", ")}.`);
  for (const note of notes) print(`-- ${job}: ${note}`);
  for (const statement of ddl) print(`${statement};\n`);
}

export function planCommand(): Command {
  return new Command("plan")
    .description("print the DDL, spans and SQL that apply and run would use; write nothing")
    .argument("[job...]", "default: all")
    .option("--check", "exit 1 if there is anything to apply")
    .addOption(nowOption())
    .action(async (jobs: string[], { check, ...options }: PlanOptions & { check?: boolean }, command: Command) => {
      const result = await withApp(command, (app) => app.plan({ ...options, jobs }));
      printResult(command, result, ({ jobs: plans, errors }) => {
        for (const plan of plans) {
          printChanges(plan);
          for (const { kind, target, spans, spared, sql } of plan.writes) {
            print(`-- ${plan.job}: ${kind} of ${target}${spans.length > 0 ? `, ${shortSpans(spans)}` : ""}`);
            if (spared.length > 0) print(`-- Spared, behind the horizon: ${shortSpans(spared)}`);
            // The other kinds send the same statements with other bounds, which --json shows.
            if (sql && kind === "tick") print(`${sql};\n`);
          }
          print();
        }
        for (const { job, steps } of plans)
          for (const { kind, target, severity } of steps)
            print(`-- To apply, ${job}: ${kind === "remove" ? "remove old rows from" : kind} ${target} (${severity})`);
        printErrors(errors);
      });
      const unapplied = check ? result.jobs.filter(({ steps }) => steps.length > 0).map(({ job }) => job) : [];
      if (unapplied.length > 0) warn(`check failed: not applied yet: ${unapplied.join(", ")}`);
      process.exitCode = exitCodeOf(result.errors ?? []) || Number(unapplied.length > 0);
    });
}
