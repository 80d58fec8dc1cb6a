import { describeError, hasCode } from "../errors.js";
import { hash } from "../hash.js";
import { KINDS, type Kind } from "../plan/progress.js";
import { MINUTE, SECOND } from "../time/duration.js";
import type { Card } from "./card.js";
import { expose } from "./exposition.js";
import { type Group, groupsOf, isTurnedOff } from "./figures.js";
import type { Gateway } from "./gateway.js";
import { counted } from "./text.js";

/** Long enough for a pass's events, or a backfill's chunks, to share a push. */
const GATHER_MS = SECOND / 2;
const LONGEST_CLOSE_MS = 30 * SECOND;
const RETRY_MS = 3 * SECOND;
/** A gateway that restarts forgets, so even a group that has not changed is sent again. */
const RESEND_MS = 10 * MINUTE;

/** Keeps a gateway up to date in the background. It holds only which jobs have news, so an outage costs no memory. */
export class Pusher {
  readonly #gateway: Gateway;
  readonly #warn: (message: string) => void;
  /** Whether progress is among the news. Old progress must not overwrite what another runner has pushed since. */
  readonly #news = new Map<Card, boolean>();
  readonly #sent = new Map<string, { digest: string; at: number }>();
  readonly #loadedFiles: Set<string>;
  #timer: NodeJS.Timeout | undefined;
  #round: Promise<void> | undefined;
  #isDown = false;
  /** Set once it is closing. */
  #deadline: number | undefined;
  #warnedAt = -Infinity;

  /** A file that did not load was reported under its path, so the groups of `loadedFiles` are removed. */
  constructor(gateway: Gateway, loadedFiles: readonly string[], warn: (message: string) => void) {
    this.#gateway = gateway;
    this.#loadedFiles = new Set(loadedFiles);
    this.#warn = warn;
  }

  noteProgress(card: Card): void {
    this.#news.set(card, true);
    this.#schedule();
  }

  /** Its group is sent even if it is the same, since the time of the push shows that the runner is alive. */
  notePass(card: Card, kind: Kind): void {
    this.#sent.delete(`${kind} ${card.name}`);
    this.#news.set(card, this.#news.get(card) ?? false);
    this.#schedule();
  }

  /** Sends what is left. A gateway that does not answer holds it up for one request's timeout. */
  async close(): Promise<void> {
    this.#deadline = performance.now() + LONGEST_CLOSE_MS;
    clearTimeout(this.#timer);
    const wasSending = this.#round !== undefined;
    await this.#round;
    if (this.#news.size > 0 && !(wasSending && this.#isDown)) await this.#drain();
    if (this.#news.size === 0 || this.#isDown) return;
    this.#warn(
      `the metrics of ${counted(this.#news.size, "job")} were not pushed: the Pushgateway at ${this.#gateway.url} is too slow. ` +
        "Start it with --push.disable-consistency-check.",
    );
  }

  get #isLate(): boolean {
    return performance.now() > (this.#deadline ?? Infinity);
  }

  #schedule(): void {
    if (this.#timer || this.#round || this.#deadline || this.#news.size === 0) return;
    const start = (): void => {
      this.#timer = undefined;
      this.#round = this.#drain().finally(() => {
        this.#round = undefined;
        this.#schedule();
      });
    };
    // A program that ends without close() still pushes, but does not stay for a gateway that is down.
    this.#timer = this.#isDown ? setTimeout(start, RETRY_MS).unref() : setTimeout(start, GATHER_MS);
  }

  async #drain(): Promise<void> {
    this.#isDown = false;
    for (const card of Array.from(this.#news.keys())) {
      if (this.#isLate) return;
      const hasProgress = this.#news.get(card) ?? false;
      this.#news.delete(card);
      await this.#attempt(this.#groups(card, hasProgress).map((group) => this.#send(group)));
      if (!this.#isDown) continue;
      this.#news.set(card, hasProgress || (this.#news.get(card) ?? false));
      return;
    }
    for (const rollup of this.#loadedFiles) {
      await this.#attempt([this.#gateway.delete({ rollup, kind: "tick" })]);
      if (this.#isDown || this.#isLate) return;
      this.#loadedFiles.delete(rollup);
    }
  }

  /** A sweep that was turned off gets an empty group, or it would be overdue for ever. */
  #groups(card: Card, hasProgress: boolean): Group[] {
    const { name: rollup, job } = card;
    const groups = groupsOf(card, hasProgress).filter(({ samples }) => samples.length > 0);
    if (!job) return groups;
    if (!hasProgress) return groups.filter(({ kind }) => kind && card.unrecorded.has(kind));
    return [
      ...groups,
      ...KINDS.filter((kind) => isTurnedOff(job, kind)).map((kind) => ({ rollup, kind, samples: [] })),
    ];
  }

  async #send(group: Group): Promise<void> {
    const id = `${group.kind} ${group.rollup}`;
    const digest = hash(group.samples);
    const sent = this.#sent.get(id);
    if (sent?.digest === digest && performance.now() - sent.at < RESEND_MS) return;
    this.#sent.delete(id);
    if (group.samples.length === 0) await this.#gateway.delete(group);
    else await this.#gateway.pushAdd(group, await expose([group]));
    this.#sent.set(id, { digest, at: performance.now() });
  }

  async #attempt(requests: readonly Promise<void>[]): Promise<void> {
    for (const result of await Promise.allSettled(requests)) {
      if (result.status === "fulfilled") continue;
      this.#isDown ||= hasCode(result.reason, "UNREACHABLE", "TRANSIENT");
      // One that has gone may come back empty. One that is slow must not be given more to do.
      if (hasCode(result.reason, "UNREACHABLE")) this.#sent.clear();
      if (performance.now() - this.#warnedAt < MINUTE) continue;
      this.#warnedAt = performance.now();
      this.#warn(`metrics were not pushed: ${describeError(result.reason)}`);
    }
  }
}
