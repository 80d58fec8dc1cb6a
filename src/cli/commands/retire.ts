import { Command } from "commander";
import { type GlobalOptions, printResult } from "../context.js";
import { print } from "../output.js";

export function retireCommand(): Command {
  return new Command("retire")
    .description("remove a former job's metrics from the Pushgateway; its tables and progress stay")
    .argument("<job...>", "as in the rollup label")
    .action(async (jobs: string[], _: unknown, command: Command) => {
      const { loadProject } = await import("../../project/load.js");
      const { retire } = await import("../../observe/retire.js");
      const { config } = await loadProject(command.optsWithGlobals<GlobalOptions>());
      printResult(command, await retire(config.metrics, jobs), (result) => {
        for (const { job } of result.jobs) print(`${job}: removed from the Pushgateway.`);
      });
    });
}
