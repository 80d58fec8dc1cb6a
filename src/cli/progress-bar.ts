import { SingleBar } from "cli-progress";
import { roughDuration, SECOND } from "../time/duration.js";

/** Work that ends sooner than this shows no bar. */
const QUIET_MS = SECOND;
const LINE_EVERY_MS = 5 * SECOND;
/** The first chunks are small and pay for the set-up, so an estimate from them is many times too long. */
const MIN_SHARE_TO_ESTIMATE = 0.1;

/** One bar on stderr for all the work under way or, with no terminal, a line now and then. */
export class ProgressBar {
  readonly #tasks = new Map<string, { done: number; left: number }>();
  readonly #startedAt = performance.now();
  #lineAt = performance.now();
  #bar: SingleBar | undefined;

  update(task: string, done: number, left: number): void {
    this.#tasks.set(task, { done, left });
    const now = performance.now();
    const open = [...this.#tasks].filter(([, each]) => each.left > 0);
    const [first] = open;
    if (!first || now - this.#startedAt < QUIET_MS) return;
    const sum = (what: "done" | "left"): number => open.reduce((total, [, each]) => total + each[what], 0);
    const share = sum("done") / (sum("done") + sum("left"));
    const estimate =
      share >= MIN_SHARE_TO_ESTIMATE
        ? `about ${roughDuration(Math.ceil((((now - this.#startedAt) / share) * (1 - share)) / SECOND) * SECOND)} left`
        : "";
    const label = open.length === 1 ? first[0] : `${open.length} passes`;
    if (process.stderr.isTTY) {
      if (!this.#bar) {
        this.#bar = new SingleBar({
          format: "{label} {bar} {percentage}% {estimate}",
          clearOnComplete: true,
          barsize: 24,
        });
        this.#bar.start(1, share, { label, estimate });
      }
      this.#bar.update(share, { label, estimate });
    } else if (now - this.#lineAt >= LINE_EVERY_MS) {
      this.#lineAt = now;
      process.stderr.write(`${label}: ${Math.floor(100 * share)}%${estimate && `, ${estimate}`}\n`);
    }
  }

  stop(): void {
    this.#bar?.stop();
  }
}
