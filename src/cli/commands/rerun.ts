import { Command } from "commander";
import type { Keys, RerunOptions } from "../../app/api.js";
import { keyOption, nowOption, printResult, TIME_HELP, withApp } from "../context.js";
import { exitCodeOf } from "../exit.js";
import { printPasses } from "../output.js";

export function rerunCommand(): Command {
  return new Command("rerun")
    .description("replace a span, and the levels above it")
    .argument("<job>")
    .requiredOption("--from <time>", "the start")
    .requiredOption("--to <time>", "the end, which is not included")
    .addOption(keyOption())
    .option("--force", "also what has expired or is held: buckets whose source rows are gone are erased")
    .option("--dry-run", "print each level's rows before and after, and write nothing")
    .addOption(nowOption())
    .addHelpText("after", TIME_HELP)
    .action(async (job: string, { key, ...options }: RerunOptions & { key?: Keys }, command: Command) => {
      const result = await withApp(command, (app) => app.rerun(job, { ...options, keys: key }));
      printResult(command, result, ({ passes }) => printPasses(passes));
      process.exitCode = exitCodeOf(result.passes);
    });
}
