import type { CheckedMetrics } from "../define/metrics.js";
import { Card } from "../observe/card.js";
import { Gateway } from "../observe/gateway.js";
import { Pusher } from "../observe/pusher.js";
import { keepFresh } from "../observe/refresher.js";
import type { Served } from "../observe/server.js";
import type { Progress } from "../plan/progress.js";
import type { RunEvents } from "../run/events.js";
import type { JobError } from "../run/report.js";
import type { Session } from "../run/session.js";
import type { Entry } from "./entries.js";

/** Follows the jobs that this process runs, and serves and pushes what it learns. */
export class Observer {
  /** Told of a fault that stops no pass. */
  warn: (message: string) => void = (message) => process.emitWarning(message, "TidemarkWarning");
  /** Set by a process that writes a log. */
  droppedLogLines: (() => number) | undefined;
  readonly #metrics: CheckedMetrics;
  readonly #cards = new Map<string, Card>();
  readonly #pusher: Pusher | undefined;
  #served: Served | undefined;
  #stopRefreshing: (() => void) | undefined;

  /** `files` are the job files that the entries came from. */
  constructor(metrics: CheckedMetrics, events: RunEvents, entries: readonly Entry[], files: readonly string[]) {
    this.#metrics = metrics;
    if (metrics.pushgateway !== undefined) {
      const loaded = files.filter((file) => !entries.some(({ name }) => name === file));
      this.#pusher = new Pusher(new Gateway(metrics.pushgateway, metrics.project), loaded, (text) => this.warn(text));
    }
    events.on("progress", (job, progress) => {
      const card = this.#cards.get(job);
      if (card) this.#noteProgress(card, progress);
    });
    events.on("notDue", (job, kind) => {
      const card = this.#cards.get(job);
      if (card?.noteNotDue(kind)) this.#pusher?.noteProgress(card);
    });
    events.on("pass", (report, isRecorded) => {
      const card = this.#cards.get(report.job);
      if (!card) return;
      card.notePass(report, isRecorded);
      this.#pusher?.notePass(card, report.kind);
    });
  }

  /** Jobs that are left out may be another process's, so nothing is said of them. */
  follow(entries: readonly Entry[]): void {
    for (const entry of entries.filter(({ name }) => !this.#cards.has(name))) {
      this.#cards.set(entry.name, new Card(entry.name, "job" in entry ? entry.job : undefined));
    }
  }

  /** For a daemon, once its jobs are followed. Returns the URL that it serves, if any. */
  async start(sessions: readonly Session[], errors: readonly JobError[]): Promise<string | null> {
    for (const { job, error } of errors) {
      const card = this.#cards.get(job) as Card;
      card.noteFailure("tick", error);
      this.#pusher?.notePass(card, "tick");
    }
    if (sessions.length === 0) return null;
    const { listen } = this.#metrics;
    if (listen) {
      const { serve } = await import("../observe/server.js");
      this.#served = await serve(listen, [...this.#cards.values()], this.droppedLogLines);
    }
    if (this.#served || this.#pusher) {
      const watched = sessions.map(({ job, engine }) => ({
        card: this.#cards.get(job.name) as Card,
        read: () => engine.state.read(job.name),
      }));
      this.#stopRefreshing = keepFresh(watched, (card, progress) => this.#noteProgress(card, progress));
    }
    return this.#served?.url ?? null;
  }

  async close(): Promise<void> {
    this.#stopRefreshing?.();
    await Promise.all([this.#served?.close(), this.#pusher?.close()]);
  }

  #noteProgress(card: Card, progress: Progress | undefined): void {
    card.noteProgress(progress);
    this.#pusher?.noteProgress(card);
  }
}
