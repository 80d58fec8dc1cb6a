import { EventEmitter } from "node:events";
import { expect, onTestFinished, test } from "vitest";
import { Observer } from "../../src/app/observer.js";
import { compileJob } from "../../src/define/compile.js";
import { newProgress } from "../../src/plan/progress.js";
import { rollup } from "../support/world.js";
import { scrape } from "./harness.js";

test("a tick that failed stays failed through other passes' turns, until a tick finds nothing due", async () => {
  const [job, events, progress] = [compileJob(rollup()), new EventEmitter<any>(), newProgress(0)];
  const observer = new Observer({ listen: { host: "127.0.0.1", port: 0 }, project: "tidemark" }, events, [], []);
  observer.follow([{ name: "e", job }]);
  const url = await observer.start([{ job, engine: { state: { read: async () => progress } } } as any], []);
  onTestFinished(() => observer.close());
  const success = async () => (await scrape(url))["last_run_success e tick"];
  events.emit("progress", "e", progress);
  events.emit("pass", { job: "e", kind: "tick", outcome: "failure", error: "it is down" }, false);
  events.emit("progress", "e", progress);
  events.emit("notDue", "e", "backfill");
  expect(await success()).toBe(0);
  events.emit("notDue", "e", "tick");
  expect(await success()).toBe(1);
});
