// Tidemark as one history sees it: the real runner on a real database, with the history's clock in place of the database's.
import { engineFor } from "../../src/app/connections.js";
import { compileJob } from "../../src/define/compile.js";
import { createRunner } from "../../src/run/create-runner.js";
import { runDue } from "../../src/run/scheduler.js";
import { statusOf } from "../../src/run/status.js";
import { watched } from "../core/process.js";

const instant = (ms: number) => ({ type: "instant", ms });

/** The same object, with some members replaced. */
function overriding(target, members) {
  return new Proxy(target, {
    get(_, name) {
      const member = members[name] ?? target[name];
      return typeof member === "function" ? member.bind(target) : member;
    },
  });
}

/** Rows expire by the database's clock, which `--now` does not move. */
function withClock(engine, clock: () => number) {
  return overriding(engine, {
    now: async () => clock(),
    async bind(...options) {
      const tables = await engine.bind(...options);
      const turn = (work, ...rest) => tables.turn((held) => work(overriding(held, { clock: clock() })), ...rest);
      return overriding(tables, { turn });
    },
  });
}

/** A process that has just started. With `crashPoint`, its engine fails for good from that call on. */
export async function startProcess(connections, definition, clock: () => number, crashPoint = Infinity) {
  const job = compileJob(definition);
  const engine = withClock(await engineFor(connections, [{ name: job.name, job }], job), clock);
  let calls = 0;
  const crash = (point: string) => {
    if (calls++ >= crashPoint) throw new Error(`crashed ${point}`);
  };
  const runner = createRunner(job, crashPoint === Infinity ? engine : watched(engine, crash));
  return {
    hasCrashed: () => calls > crashPoint,
    run: (kind?: string) => runDue(runner, { kind, shouldStop: () => false, isCancelled: () => false }),
    apply: () => runner.apply(undefined, { adopt: false, trustHistory: false, dropHistory: false }),
    force: ({ from, to }) => runner.rerun({ from: instant(from), to: instant(to) }, { force: true }),
    erase: (keys, dryRun = false) => runner.erase({ keys, dryRun, isSourceErased: false }),
    verify: () => runner.verify({ show: 0, repair: false }, true),
    status: async () => statusOf(job, await engine.state.read(job.name), clock()),
  };
}
