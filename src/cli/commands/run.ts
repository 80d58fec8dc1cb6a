import { Command } from "commander";
import type { RunOptions } from "../../app/api.js";
import { nowOption, onStopSignal, printResult, withApp } from "../context.js";
import { exitCodeOf } from "../exit.js";
import { print, printPasses, warn } from "../output.js";

export function runCommand(): Command {
  return new Command("run")
    .description("do all that is due, backfill included, and exit")
    .argument("[job...]", "default: all")
    .option("--kind <kind>", "just this kind, due or not: tick, hourly, daily, backfill or rerun")
    .option("--max-duration <duration>", "start no new chunk after this long, such as 50s")
    .addOption(nowOption())
    .action(async (jobs: string[], options: RunOptions, command: Command) => {
      const result = await withApp(command, (app) => {
        onStopSignal(() => {
          void app.close();
          warn("Stopping once the chunks under way are done. A second signal stops at once.");
        });
        return app.run({ ...options, jobs });
      });
      printResult(command, result, ({ passes }) =>
        passes.length > 0 ? printPasses(passes) : print('Nothing is due. "--kind tick" runs a tick anyway.'),
      );
      process.exitCode = exitCodeOf(result.passes);
    });
}
