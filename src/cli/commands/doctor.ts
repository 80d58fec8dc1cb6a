import { existsSync } from "node:fs";
import { Command } from "commander";
import type { DoctorResult } from "../../app/api.js";
import { counted, printable } from "../../observe/text.js";
import { type GlobalOptions, onStopSignal, printResult, withApp } from "../context.js";
import { print, warn, withoutPasswords } from "../output.js";

export function doctorCommand(): Command {
  return new Command("doctor")
    .description("check servers, grants, clocks, targets and indexes, and say how to mend each fault")
    .argument("[job...]", "default: all")
    .option("--deep", "also try each assumption about Doris, in a scratch database that is then dropped")
    .addHelpText("after", "\nExit codes: 0 no error (there may be warnings), 1 an error, 2 a bad definition.")
    .action(async (jobs: string[], { deep }: { deep?: boolean }, command: Command) => {
      const result = await withApp(
        command,
        (app) => {
          if (deep) {
            onStopSignal(() => {
              warn("Stopping once the scratch database is dropped.");
              void app.close();
            });
          }
          return app.doctor({ jobs, deep });
        },
        jobs.length > 0 || (await hasJobs(command)),
      );
      const findings = result.findings.map((finding) => ({ ...finding, message: withoutPasswords(finding.message) }));
      printResult(command, { findings }, (shown) => {
        if (deep) print(`Tidemark ${command.parent?.version()}, Node ${process.version}, ${process.platform}\n`);
        printFindings(shown);
      });
      const errors = findings.filter(({ severity }) => severity === "error");
      process.exitCode = errors.some(({ check }) => check === "definition") ? 2 : Math.min(errors.length, 1);
    });
}

/** False only if the default jobs folder is missing, so that a server can be checked before any job is written. */
async function hasJobs(command: Command): Promise<boolean> {
  const options = command.optsWithGlobals<GlobalOptions>();
  const { config, jobsPath } = await (await import("../../project/load.js")).loadProject(options);
  return options.jobs !== undefined || config.jobs !== "jobs" || existsSync(jobsPath);
}

function printFindings({ findings }: DoctorResult): void {
  const width = Math.max(...findings.map(({ check }) => check.length));
  let heading = "";
  for (const { job, connection, check, severity, message, remedy } of findings) {
    const subject = printable(job === undefined ? `connection ${connection}` : `job ${job}`);
    if (subject !== heading) print(`${heading && "\n"}${subject}`);
    heading = subject;
    print(`  ${severity.padEnd(7)}  ${check.padEnd(width)}  ${printable(message)}`);
    if (remedy) print(`${" ".repeat(width + 13)}${printable(remedy.replace(/\n */g, " "))}`);
  }
  const total = (severity: string): string =>
    counted(findings.filter((finding) => finding.severity === severity).length, severity);
  print(`\n${total("error")}, ${total("warning")}`);
}
