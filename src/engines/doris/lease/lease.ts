import pLimit from "p-limit";
import type { TableName } from "../../../define/job.js";
import { TidemarkError } from "../../../errors.js";
import { type Progress, parseProgress } from "../../../plan/progress.js";
import { tableId } from "../dialect.js";
import { NO_TABLE, says } from "../errors.js";
import { type Label, spendLabel } from "./label.js";
import { pause } from "./load.js";
import { type Holder, LEASE_MS, labelPrefix, type StateTable } from "../state.js";

/** What a turn may write to. */
export interface Scope {
  readonly job: string;
  /** By level: the table that is written, and the target, which differs from it during a rebuild. */
  readonly levels: readonly { readonly table: TableName; readonly target: TableName }[];
  /** The greatest epoch that the targets hold, asked for only when there is no state to tell. */
  readonly lastEpoch?: () => Promise<number>;
}

export interface Claimant {
  readonly scope: Scope;
  /** Names this turn. */
  readonly owner: string;
  /** When to stop waiting for others, by `performance.now()`. */
  readonly deadline: number;
}

/** The right to send one load. */
export interface Permit extends Label {
  /** The level's table, quoted. */
  readonly table: string;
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
  readonly #scope: Scope;
  readonly #owner: string;
  readonly #deadline: number;
  readonly #startedAt = performance.now();
  readonly #inOrder = pLimit(1);
  #row: Holder;
  #lastEpoch: number;
  #status: "unclaimed" | "beaten" | "held" | "over" = "unclaimed";
  #hasWritten = false;
  #claim: Promise<void> | undefined;
  /** Progress that `begin` was given, and that no write has carried yet. */
  #unsaved: string | undefined;
  #heartbeat: NodeJS.Timeout | undefined;
  /** By level. */
  #labels: readonly Label[] = [];
  readonly #used = new Set<Label>();
  /** Loads, of this turn or an earlier one, that may still land. */
  readonly #unsettled: Set<Label>;

  constructor(state: StateTable, { scope, owner, deadline }: Claimant, seen: Holder, clock: number) {
    this.clock = clock;
    this.progress = seen.progress === null ? undefined : parseProgress(seen.progress);
    this.#state = state;
    this.#scope = scope;
    this.#owner = owner;
    this.#deadline = deadline;
    this.#row = seen;
    this.#lastEpoch = seen.epoch;
    this.#unsettled = new Set(seen.loads);
  }

  /** Another runner claimed first, so nothing was written and the turn can start again. */
  get wasBeaten(): boolean {
    return this.#status === "beaten";
  }

  /** Has `progress` saved before this turn's next load. A turn that finds nothing to write never pays for that. */
  begin(progress: Progress): void {
    this.#unsaved = JSON.stringify(progress);
  }

  /** Claims the lease if need be, and saves what `begin` was given. */
  async hold(): Promise<void> {
    await (this.#claim ??= this.#claimLease());
    if (this.#status !== "held" || this.#unsaved !== undefined) await this.#renew();
  }

  /** Saves and releases. As a turn's only write, it needs no claim before it. */
  save(progress: Progress): Promise<void> {
    const json = JSON.stringify(progress);
    return this.#inOrder(() => this.#write(false, json));
  }

  async permit(level: number): Promise<Permit> {
    await this.hold();
    if (this.#used.has(this.#labels[level] as Label)) {
      this.#labels = this.#newLabels();
      await this.#renew();
    }
    const label = this.#labels[level] as Label;
    this.#used.add(label);
    const { table } = this.#scope.levels[level] as Scope["levels"][number];
    const guard = this.#state.heldBy(this.#scope.job, this.#owner);
    return { ...label, table: tableId(table), epoch: this.#row.epoch, guard };
  }

  /** Leaves a load whose outcome is unknown for the next turn to settle. */
  doubt({ database, label }: Label): void {
    this.#unsettled.add({ database, label });
  }

  /** Throws unless the lease is still this turn's. */
  async confirm(): Promise<void> {
    await this.hold();
    if ((await this.#state.read(this.#scope.job)).holder.owner !== this.#owner) throw this.#lose();
  }

  /**
   * For a turn with no levels: waits for the earlier holders' loads in each database for which `tableIn` gives a table.
   * They stay listed in the state row, since the job's next turn may have other tables to protect.
   */
  async awaitLoads(tableIn: (database: string) => Promise<TableName | undefined>): Promise<void> {
    for (const label of this.#unsettled) {
      const table = await tableIn(label.database);
      if (!table) continue;
      await this.hold();
      await this.#awaitLabel(label, [table]);
    }
  }

  /** Releases a lease that no save has. False if the database may still name this turn as the holder. */
  end(): Promise<boolean> {
    clearInterval(this.#heartbeat);
    return this.#inOrder(async () => {
      if (!this.#hasWritten || this.#status === "over" || this.#status === "beaten") return true;
      // A write that failed may have landed, so what is stored is the progress to keep.
      const { holder } = await this.#state.read(this.#scope.job);
      if (holder.owner !== this.#owner) return false;
      this.#row = holder;
      if (holder.expires > 0) await this.#write(false, undefined);
      return true;
    }).catch(() => false);
  }

  async #claimLease(): Promise<void> {
    this.#labels = this.#newLabels();
    await this.#renew();
    this.#heartbeat = setInterval(() => void this.#renew().catch(() => {}), LEASE_MS / 2).unref();
    // A turn that writes no table leaves these to the next one.
    if (this.#scope.levels.length === 0) return;
    // Only after the claim: the old holder takes a spent label for its own load, so it must be unable to save by then.
    const tables = this.#scope.levels.flatMap(({ table, target }) => [table, target]);
    for (const label of this.#unsettled) {
      await this.#awaitLabel(label, tables);
      this.#unsettled.delete(label);
    }
  }

  async #awaitLabel(label: Label, tables: readonly TableName[]): Promise<void> {
    while (await this.#isOpen(label, tables)) {
      if (performance.now() >= this.#deadline) throw busy();
      await pause(this.#startedAt);
    }
  }

  /** Spends the label, unless a load has it. Where the job has no table, such a load can do it no harm. */
  async #isOpen(label: Label, tables: readonly TableName[]): Promise<boolean> {
    for (const table of tables.filter(({ schema }) => schema === label.database)) {
      try {
        return (await spendLabel(this.#state.client, label, tableId(table))) === "open";
      } catch (error) {
        if (!says(error, NO_TABLE)) throw error;
      }
    }
    return false;
  }

  #renew(): Promise<void> {
    return this.#inOrder(async () => {
      const progress = this.#unsaved;
      await this.#write(true, progress);
      if (this.#unsaved === progress) this.#unsaved = undefined;
    });
  }

  #newLabels(): Label[] {
    const prefix = `${labelPrefix(this.#scope.job)}_${this.#owner}_${this.#used.size}`;
    return this.#scope.levels.map(({ table }, level) => ({
      database: table.schema ?? "",
      label: `${prefix}_${level}`,
    }));
  }

  #lose(): TidemarkError {
    if (this.#status === "unclaimed" || this.#status === "beaten") {
      this.#status = "beaten";
      return busy();
    }
    this.#status = "over";
    return new TidemarkError(
      "TRANSIENT",
      "its lease was lost: another runner took over, or the state table was dropped",
    );
  }

  async #write(keeps: boolean, progress: string | undefined): Promise<void> {
    if (this.#status === "over" || this.#status === "beaten") throw this.#lose();
    if (this.#lastEpoch === 0) this.#lastEpoch = (await this.#scope.lastEpoch?.()) ?? 0;
    // Epochs follow the clock, so that they still rise after the state table is lost.
    this.#lastEpoch = Math.max(this.#lastEpoch + 1, Math.floor(this.clock + performance.now() - this.#startedAt));
    const epoch = this.#lastEpoch;
    this.#hasWritten = true;
    do {
      this.#row = await this.#state.swap(this.#scope.job, this.#row.epoch, {
        epoch,
        owner: this.#owner,
        expires: keeps ? epoch + LEASE_MS : 0,
        loads: [...this.#unsettled, ...(keeps ? this.#labels : [])],
        progress: progress ?? this.#row.progress,
      });
      if (this.#row.owner !== this.#owner) throw this.#lose();
      // Otherwise an earlier write of this turn, which seemed to fail, has landed.
    } while (this.#row.epoch !== epoch);
    this.#status = keeps ? "held" : "over";
  }
}
