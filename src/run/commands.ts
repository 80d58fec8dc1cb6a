import { badUsage } from "../errors.js";
import type { Moment } from "../time/moment.js";
import { apply } from "./apply.js";
import { plan } from "./plan.js";
import type { ApplyChoices } from "./prepare.js";
import { QueueRunner } from "./queue.js";
import { rerun } from "./rerun.js";
import type { Runner } from "./runner.js";
import { verify, type VerifySelection } from "./verify.js";

/** What a person can ask of one job, beside its passes. */
export interface Commands {
  plan(now: Moment | undefined): ReturnType<typeof plan>;
  apply(now: Moment | undefined, choices: ApplyChoices): ReturnType<typeof apply>;
  rerun(selection: Parameters<typeof rerun>[1], force: boolean): ReturnType<typeof rerun>;
  /** A job that cannot be verified is passed over, unless it was asked for by name. */
  verify(selection: VerifySelection, isNamed: boolean): ReturnType<typeof verify>;
}

export function commandsOf(runner: Runner): Commands {
  if (runner instanceof QueueRunner) return queueCommands(runner);
  return {
    plan: (now) => plan(runner, now),
    apply: (now, choices) => apply(runner, now, choices),
    rerun: (selection, force) => rerun(runner, selection, force),
    verify: (selection) => verify(runner, selection),
  };
}

function queueCommands(runner: QueueRunner): Commands {
  const refuse = (what: string): never => {
    throw badUsage(
      `a queue rollup cannot be ${what}, because its rows are deleted as they are counted`,
      "To count more rows, or dead letters, insert them into the queue.",
    );
  };
  return {
    plan: (now) => runner.plan(now),
    apply: (now, { adopt }) => runner.apply(now, adopt),
    rerun: async () => refuse("re-run"),
    verify: async (_, isNamed) => (isNamed ? refuse("verified") : { levels: [], errors: [] }),
  };
}
