import { Command } from "commander";
import { counted } from "../../observe/text.js";
import { SECOND } from "../../time/duration.js";
import { type GlobalOptions, onStopSignal, openApp, printResult } from "../context.js";
import { exitCodeOf } from "../exit.js";

/** How long the log's reader gets to take the last lines. */
const LOG_FLUSH_MS = 2 * SECOND;

export function startCommand(): Command {
  return new Command("start")
    .description("run jobs on schedule, until SIGTERM; serves /metrics, /healthz and a status page")
    .argument("[job...]", "default: all")
    .option("--listen <address>", "[host:]port, or off (default: 127.0.0.1:9464, or TIDEMARK_LISTEN)")
    .action(async (jobs: string[], _: unknown, command: Command) => {
      const stopped = new Promise<void>((resolve) => onStopSignal(resolve));
      const { createLogger, logPasses } = await import("../../observe/log.js");
      const asJson = command.optsWithGlobals<GlobalOptions>().json === true || !process.stderr.isTTY;
      const { log, droppedLines } = await createLogger(asJson);
      const app = await openApp(command);
      logPasses(app.events, log);
      app.observer.warn = (message) => log.warn(message);
      app.observer.droppedLogLines = droppedLines;
      try {
        const result = await app.start({ jobs });
        for (const error of result.errors ?? []) log.error(error, `${error.job}: ${error.error}`);
        printResult(command, result, () => {});
        if (result.jobs.length === 0) {
          process.exitCode = exitCodeOf(result.errors ?? []);
          return;
        }
        const serving = result.url === null ? "" : `, serving ${result.url}`;
        log.info(
          { jobs: result.jobs.length, url: result.url },
          `started ${counted(result.jobs.length, "job")}${serving}`,
        );
        await stopped;
        log.info("stopping once the chunks under way are done");
      } finally {
        await app.close();
        // Log lines that the reader never takes would keep the process alive.
        setTimeout(() => process.exit(), LOG_FLUSH_MS).unref();
      }
    });
}
