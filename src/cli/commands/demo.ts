import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Command } from "commander";
import type { ReplayResult } from "../../app/replay.js";
import { EARTHQUAKES } from "../../engines/samples.js";
import { badUsage } from "../../errors.js";
import { formatCount } from "../../observe/text.js";
import { type GlobalOptions, printResult } from "../context.js";
import { print, printTable, warn } from "../output.js";
import { ProgressBar } from "../progress-bar.js";
import { printVerification, verifyExitCode } from "./verify.js";

export function demoCommand(): Command {
  return new Command("demo")
    .description("replay a week of late-arriving earthquake reports on a throw-away embedded database")
    .action(async (_: unknown, command: Command) => {
      if (command.optsWithGlobals<GlobalOptions>().url !== undefined) {
        throw badUsage("the demo creates tables, so it runs only on its own database", "Leave out --url.");
      }
      warn("Replaying a week of the U.S. Geological Survey's earthquake feed, in the order it was published…");
      const result = await runDemo();
      printResult(command, result, printDemo);
      process.exitCode = verifyExitCode(result.verify);
    });
}

async function runDemo(): Promise<ReplayResult> {
  const { createTidemark } = await import("../../app/create.js");
  const { EARTHQUAKE_JOB, replay } = await import("../../app/replay.js");
  const folder = await mkdtemp(join(tmpdir(), "tidemark-demo-"));
  const tidemark = await createTidemark({ connections: { default: `embedded:${folder}` }, jobs: [EARTHQUAKE_JOB] });
  try {
    for (const statement of EARTHQUAKES) await tidemark.sql(statement);
    const bar = new ProgressBar();
    return await replay(tidemark, { onStep: (done, total) => bar.update("replay", done, total - done) }).finally(() =>
      bar.stop(),
    );
  } finally {
    await tidemark.close();
    await rm(folder, { recursive: true, force: true });
  }
}

function printDemo({ events, counted, byKind, windowAlone, verify }: ReplayResult): void {
  const { tick, hourly, daily } = byKind;
  print();
  printTable(
    ["", "passes", "events"],
    [
      ["counted by ticks", tick.passes, tick.events],
      ["repaired by hourly sweeps", hourly.passes, hourly.events],
      ["repaired by daily sweeps", daily.passes, daily.events],
    ],
  );
  print();
  printVerification(verify);
  print(`\nA five-minute window alone: ${formatCount(windowAlone)} of ${formatCount(events)} events.`);
  print(
    `Tidemark: ${formatCount(counted)} of ${formatCount(events)} events, and verify ${verifyExitCode(verify) === 0 ? "is clean" : "found differences"}.`,
  );
}
