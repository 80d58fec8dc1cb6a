// One job's notices: it finds them in the job's events, and hands each to one runner to send.
import { afterSending, EMPTY_OUTBOX, isNews, type Notice, type Outbox, withNotice } from "../../plan/outbox.js";
import type { Progress } from "../../plan/progress.js";
import { failingKinds } from "../../run/alerts.js";
import { heldSpans, withRemedy } from "../../run/holds.js";
import type { JobWithEngine } from "../../run/ownership/job-engine.js";
import { MINUTE, SECOND } from "../../time/duration.js";
import type { LocalOutbox } from "./local-outbox.js";

/** Long enough to send a full outbox to a slow receiver. */
const CLAIM_MS = MINUTE;
const LOCK_WAIT_MS = 5 * SECOND;

/** Sends notices in order, and gives those that were taken. */
export type Send = (notices: readonly Notice[]) => Promise<Notice[]>;

/** Applies a change, at a time by the store's own clock. */
type Store = (change: (outbox: Outbox, now: number) => Outbox) => Promise<void>;

function versionOf({ counters }: Progress): number {
  return Object.values(counters).reduce((sum, { success, failure }) => sum + success + failure, 0);
}

/** Applies `record`, sends what is pending unless another runner is doing so, and says whether nothing is left. */
async function deliver(store: Store, record: (outbox: Outbox) => Outbox, send: Send | undefined): Promise<boolean> {
  let [claimed, left]: [readonly Notice[], number] = [[], 0];
  await store((stored, now) => {
    const outbox = record(stored);
    const { claimedUntil = now } = outbox;
    // A claim that reaches further than a claim can was made by a clock that was ahead.
    const isFree = claimedUntil <= now || claimedUntil > now + 2 * CLAIM_MS;
    [claimed, left] = [send && isFree ? outbox.pending : [], outbox.pending.length];
    return claimed.length > 0 ? { ...outbox, claimedUntil: now + CLAIM_MS } : outbox;
  });
  if (!send || claimed.length === 0) return left === 0;
  const sent = await send(claimed);
  await store((stored) => {
    const outbox = afterSending(stored, sent);
    left = outbox.pending.length;
    return outbox;
  });
  return left === 0;
}

export class Mailbox {
  /** Unset while the job cannot even be started. */
  own: JobWithEngine | undefined;
  readonly #local: LocalOutbox;
  /** Changes that progress has shown, and that its outbox may not have yet. */
  #seen: { notice: Notice; isKnown: boolean }[] = [];
  /** The outbox in progress, as last seen. */
  #shared: Outbox = EMPTY_OUTBOX;

  constructor(local: LocalOutbox) {
    this.#local = local;
  }

  /** Whether `flush` has anything to do. */
  get hasWork(): boolean {
    return this.#seen.length + this.#shared.pending.length + this.#local.read().pending.length > 0;
  }

  noteProgress(progress: Progress): void {
    if (!this.own) return;
    this.#shared = progress.outbox ?? EMPTY_OUTBOX;
    const kinds = failingKinds(this.own.job, progress);
    const failure = progress.passes.find(({ kind, outcome }) => outcome === "failure" && kinds.includes(kind));
    const cause = failure?.error ?? `its last ${kinds[0]} pass failed`;
    const error = kinds.length > 0 ? withRemedy(this.own.job.name, heldSpans(progress), cause) : null;
    const notice: Notice = {
      state: error === null ? "ok" : "failing",
      error,
      at: Date.now(),
      version: versionOf(progress),
    };
    // One failure that began while the database was away is not two.
    const isKnown = error !== null && this.#local.read().state === "failing";
    if (isKnown) this.#noteLocally("ok", null, true);
    if (isNews(this.#withSeen(this.#shared), notice)) this.#seen.push({ notice, isKnown });
  }

  /** A failure that could not be stored in progress. */
  noteUnrecorded(error: string): void {
    if (this.#withSeen(this.#shared).state === "ok") this.#noteLocally("failing", error);
  }

  /** A tick has ended well, here or in another runner. */
  noteTick(): void {
    this.#noteLocally("ok", null);
  }

  /** Without `send`, it only stores what it has seen. Returns whether nothing is left to send. */
  async flush(send: Send | undefined): Promise<boolean> {
    const inFile: Store = async (change) => this.#local.update((outbox) => change(outbox, Date.now()));
    const isLocalDone = this.#local.read().pending.length === 0 || (await deliver(inFile, (outbox) => outbox, send));
    const { own } = this;
    const seen = [...this.#seen];
    if (!own || (seen.length === 0 && !(send && this.#shared.pending.length > 0)))
      return isLocalDone && this.#shared.pending.length === 0;
    const inProgress: Store = async (change) => {
      const now = await own.engine.now();
      const amend = (progress: Progress): void => {
        progress.outbox = change(progress.outbox ?? EMPTY_OUTBOX, now);
      };
      this.#shared = (await own.engine.state.amend(own.job.name, amend, LOCK_WAIT_MS))?.outbox ?? EMPTY_OUTBOX;
      this.#seen = this.#seen.filter((each) => !seen.includes(each));
    };
    // What the file still holds is older, so it goes first.
    const isDone = await deliver(inProgress, (outbox) => this.#withSeen(outbox, seen), isLocalDone ? send : undefined);
    return isLocalDone && isDone;
  }

  #withSeen(outbox: Outbox, seen = this.#seen): Outbox {
    return seen.reduce((sum, { notice, isKnown }) => withNotice(sum, notice, isKnown), outbox);
  }

  #noteLocally(state: Notice["state"], error: string | null, isKnown: boolean = false): void {
    if (this.#local.read().state === state) return;
    this.#local.update((outbox) =>
      withNotice(outbox, { state, error, at: Date.now(), version: outbox.version + 1 }, isKnown),
    );
  }
}
