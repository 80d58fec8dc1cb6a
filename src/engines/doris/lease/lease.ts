import pLimit from "p-limit";
import type { TableName } from "../../../define/job.js";
import { TidemarkError } from "../../../errors.js";
import { parseProgress, type Progress } from "../../../plan/progress.js";
import { formatProgress } from "../../../plan/summary.js";
import { tableId } from "../dialect.js";
import { fallbackOn, NO_TABLE } from "../errors.js";
import type { Settings } from "../session/client.js";
import { type Holder, labelPrefix, LEASE_MS, type StateTable } from "../state.js";
import { backOff, type Label, load, spendLabel, type TableLabel, unfinishedSwap } from "./load.js";

/** What a turn may write to. */
export interface Scope {
  readonly job: string;
  /** By level: the table that is written, and the target, which differs from it during a rebuild. */
  readonly levels: readonly { readonly table: TableName; readonly target: TableName }[];
  /** The greatest epoch in the targets. It is read only when the job has no state row. */
  readonly lastEpoch?: () => Promise<number>;
  /** Throws if the turn must not write its tables. It runs once, before the first `permit` or `confirm` returns. */
  readonly beforeWrite?: (progress: Progress | undefined) => Promise<void>;
}

export interface Claimant extends Scope {
  /** A random id for this turn. */
  readonly owner: string;
  /** When to stop waiting for others, by `performance.now()`. */
  readonly deadline: number;
}

/** The right to send one load. */
export interface Permit extends TableLabel {
  readonly epoch: number;
  /** A condition without which the load must write nothing. */
  readonly guard: string;
}

export function busy(): TidemarkError {
  return new TidemarkError("BUSY", "another runner holds the job", { hint: "Try again when it has finished." });
}

/**
 * One turn's hold on a job, claimed by its first write. The state row lists the labels that the holder may use.
 * The next holder waits for each of those loads that has begun, and spends the other labels, so no late load lands.
 */
export class Lease {
  readonly clock: number;
  readonly progress: Progress | undefined;
  readonly #state: StateTable;
  readonly #turn: Claimant;
  readonly #startedAt = performance.now();
  readonly #serially = pLimit(1);
  #row: Holder;
  #lastEpoch: number;
  #status: "unclaimed" | "claim-lost" | "held" | "ended" = "unclaimed";
  #hasWritten = false;
  #claim: Promise<void> | undefined;
  #writeCheck: Promise<void> | undefined;
  /** Progress that `begin` was given, and that no write has carried yet. */
  #unsaved: string | undefined;
  #heartbeat: NodeJS.Timeout | undefined;
  /** The label that each level's next load may use. */
  #labels: readonly Label[] = [];
  readonly #used = new Set<Label>();
  /** Loads, of this turn or an earlier one, that may still land. */
  readonly #unresolved: Set<Label>;

  constructor(state: StateTable, turn: Claimant, seen: Holder, clock: number) {
    this.clock = clock;
    this.progress = seen.progress === null ? undefined : parseProgress(seen.progress);
    this.#state = state;
    this.#turn = turn;
    this.#row = seen;
    this.#lastEpoch = seen.epoch;
    this.#unresolved = new Set(seen.loads);
  }

  /** Another runner claimed first, so nothing was written and the turn can start again. */
  get hasLostClaim(): boolean {
    return this.#status === "claim-lost";
  }

  /** `progress` will be saved before this turn's next load. If there is no load, that write is not needed. */
  begin(progress: Progress): void {
    this.#unsaved = formatProgress(progress);
  }

  /** Claims the lease if need be, and saves what `begin` was given. */
  async hold(): Promise<void> {
    await (this.#claim ??= this.#claimLease());
    if (this.#status !== "held" || this.#unsaved !== undefined) await this.#renew();
  }

  /** Saves and releases. As a turn's only write, it needs no claim before it. */
  save(progress: Progress): Promise<void> {
    const json = formatProgress(progress);
    return this.#serially(() => this.#write(false, json));
  }

  /** The state row marks the label of an overwrite, since the next holder must also wait for its swap. */
  async permit(level: number, purpose?: "overwrite"): Promise<Permit> {
    await this.#holdForWrite();
    const { table } = this.#turn.levels[level] as Scope["levels"][number];
    if (purpose === "overwrite" || this.#used.has(this.#labels[level] as Label)) {
      this.#labels = this.#newLabels().map((label, index) =>
        purpose === "overwrite" && index === level ? { ...label, overwrites: tableId(table) } : label,
      );
      await this.#renew();
    }
    const label = this.#labels[level] as Label;
    this.#used.add(label);
    const guard = this.#state.heldBy(this.#turn.job, this.#turn.owner);
    return { ...label, table: tableId(table), epoch: this.#row.epoch, guard };
  }

  /** Sends the load that `permit` allows. If its outcome stays unknown, the next turn waits for it. */
  load(permit: Permit, sql: string, settings: Settings): Promise<number | undefined> {
    const { database, label, overwrites } = permit;
    return load(this.#state.client, permit, sql, settings, () => this.#unresolved.add({ database, label, overwrites }));
  }

  /** Throws unless the lease is still this turn's. */
  async confirm(): Promise<void> {
    await this.#holdForWrite();
    if ((await this.#state.read(this.#turn.job)).holder.owner !== this.#turn.owner) throw this.#markLost();
  }

  /**
   * For a turn with no levels: waits for the earlier holders' loads in each database for which `tableIn` gives a table.
   * They stay listed in the state row, since the job's next turn may have other tables to protect.
   */
  async awaitLoads(tableIn: (database: string) => Promise<TableName | undefined>): Promise<void> {
    for (const label of this.#unresolved) {
      const table = await tableIn(label.database);
      if (!table) continue;
      await this.hold();
      await this.#awaitLabel(label, [table]);
    }
  }

  /** Releases the lease, unless `save` did. False if the database may still name this turn as the holder. */
  end(): Promise<boolean> {
    clearInterval(this.#heartbeat);
    return this.#serially(async () => {
      if (!this.#hasWritten || this.#status === "ended" || this.#status === "claim-lost") return true;
      // A write that failed may have landed, so what is stored is the progress to keep.
      const { holder } = await this.#state.read(this.#turn.job);
      if (holder.owner !== this.#turn.owner) return false;
      this.#row = holder;
      if (holder.expires > 0) await this.#write(false, undefined);
      return true;
    }).catch(() => false);
  }

  /** The check comes second, since `hold` may wait long for an earlier holder's loads. */
  async #holdForWrite(): Promise<void> {
    await this.hold();
    await (this.#writeCheck ??= this.#turn.beforeWrite?.(this.progress));
  }

  async #claimLease(): Promise<void> {
    this.#labels = this.#newLabels();
    await this.#renew();
    this.#heartbeat = setInterval(() => void this.#renew().catch(() => {}), LEASE_MS / 2).unref();
    // A turn that writes no table leaves the earlier holders' loads to the next turn.
    if (this.#turn.levels.length === 0) return;
    // Spend labels only after the claim. The old holder reads a spent label as its own success, and must not save that.
    const tables = this.#turn.levels.flatMap(({ table, target }) => [table, target]);
    for (const label of this.#unresolved) {
      await this.#awaitLabel(label, tables);
      this.#unresolved.delete(label);
    }
  }

  /** Spends the label, or waits for the load that has it. A load cannot harm `tables` if none exists in its database. */
  async #awaitLabel(label: Label, tables: readonly TableName[]): Promise<void> {
    for (;;) {
      const obstacle = await this.#obstacle(label, tables);
      if (!obstacle) return;
      if (performance.now() >= this.#turn.deadline) throw obstacle;
      await backOff(this.#startedAt);
    }
  }

  /** Why the label's load is not over, if it is not. */
  async #obstacle(label: Label, tables: readonly TableName[]): Promise<TidemarkError | undefined> {
    for (const table of tables.filter(({ schema }) => schema === label.database)) {
      const spending = spendLabel(this.#state.client, { ...label, table: tableId(table) });
      const state = await spending.catch(fallbackOn(NO_TABLE, undefined));
      if (state === "visible") return unfinishedSwap(this.#state.client, label);
      if (state) return state === "open" ? busy() : undefined;
    }
    return undefined;
  }

  #renew(): Promise<void> {
    return this.#serially(async () => {
      const progress = this.#unsaved;
      await this.#write(true, progress);
      if (this.#unsaved === progress) this.#unsaved = undefined;
    });
  }

  #newLabels(): Label[] {
    const { job, owner, levels } = this.#turn;
    const prefix = `${labelPrefix(job)}_${owner}_${this.#used.size}`;
    return levels.map(({ table }, level) => ({ database: table.schema ?? "", label: `${prefix}_${level}` }));
  }

  #markLost(): TidemarkError {
    if (this.#status === "unclaimed" || this.#status === "claim-lost") {
      this.#status = "claim-lost";
      return busy();
    }
    this.#status = "ended";
    const message = "its lease was lost: another runner took over, or the state table was dropped";
    return new TidemarkError("TRANSIENT", message);
  }

  async #write(isHeld: boolean, progress: string | undefined): Promise<void> {
    if (this.#status === "ended" || this.#status === "claim-lost") throw this.#markLost();
    if (this.#lastEpoch === 0) this.#lastEpoch = (await this.#turn.lastEpoch?.()) ?? 0;
    // Epochs follow the clock, so that they still rise after the state table is lost.
    this.#lastEpoch = Math.max(this.#lastEpoch + 1, Math.floor(this.clock + performance.now() - this.#startedAt));
    const epoch = this.#lastEpoch;
    this.#hasWritten = true;
    do {
      this.#row = await this.#state.compareAndSet(this.#turn.job, this.#row.epoch, {
        epoch,
        owner: this.#turn.owner,
        expires: isHeld ? epoch + LEASE_MS : 0,
        loads: [...this.#unresolved, ...(isHeld ? this.#labels : [])],
        progress: progress ?? this.#row.progress,
      });
      if (this.#row.owner !== this.#turn.owner) throw this.#markLost();
      // If the epoch differs, an earlier write of this turn seemed to fail but has landed.
    } while (this.#row.epoch !== epoch);
    this.#status = isHeld ? "held" : "ended";
  }
}
