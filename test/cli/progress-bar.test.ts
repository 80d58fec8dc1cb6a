import { expect, onTestFinished, test, vi } from "vitest";
import { ProgressBar } from "../../src/cli/progress-bar.js";

test("a line of progress has no estimate until a tenth of the work is done", () => {
  onTestFinished(() => void vi.restoreAllMocks());
  const now = vi.spyOn(performance, "now").mockReturnValue(0);
  const write = vi.spyOn(process.stderr, "write").mockReturnValue(true);
  const bar = new ProgressBar();
  for (const [index, done] of [0, 1, 50].entries()) {
    now.mockReturnValue((index + 1) * 10_000);
    bar.update("e backfill", done, 100 - done);
  }
  expect(write.mock.calls.flat()).toEqual([
    "e backfill: 0%\n",
    "e backfill: 1%\n",
    "e backfill: 50%, about 30s left\n",
  ]);
});
