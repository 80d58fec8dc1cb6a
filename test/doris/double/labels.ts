import type { Clock } from "./clock.js";
import { refuse } from "./errors.js";
import type { Switches } from "./switches.js";

export interface Transaction {
  id: number;
  database: string;
  label: string;
  status: "PREPARE" | "COMMITTED" | "VISIBLE" | "ABORTED";
  startedAt: number;
  reason?: string;
}

const KEPT_MS = 12 * 3_600_000;
const finished = ({ status }: Transaction) => status === "VISIBLE" || status === "ABORTED";

export class Labels {
  /** For each database, the latest transaction of each label, oldest first. */
  private readonly databases = new Map<string, Map<string, Transaction>>();
  private readonly clock: Clock;
  private readonly switches: Switches;
  private lastId = 9000;

  constructor(clock: Clock, switches: Switches) {
    this.clock = clock;
    this.switches = switches;
  }

  private of(database: string): Map<string, Transaction> {
    const labels = this.databases.get(database) ?? new Map<string, Transaction>();
    this.databases.set(database, labels);
    const done = [...labels.values()].filter(finished);
    done.forEach(({ label, startedAt }, i) => {
      if (done.length - i > this.switches.labelsKept || startedAt < this.clock.now() - KEPT_MS) labels.delete(label);
    });
    return labels;
  }

  find(database: string, label: string): Transaction | undefined {
    const found = this.of(database).get(label);
    return found?.status === "ABORTED" && !this.switches.showsAbortedLoads ? undefined : found;
  }

  visible(database: string): Transaction[] {
    return [...this.of(database).values()].filter(({ status }) => status === "VISIBLE");
  }

  begin(database: string, label = `label_${this.lastId + 1}`): Transaction {
    if (!/^[-\w:]{1,128}$/.test(label)) refuse(`Label format error. regex: ^[-_A-Za-z0-9:]{1,128}$, label: ${label}`);
    const labels = this.of(database);
    const holder = labels.get(label);
    if (holder && holder.status !== "ABORTED") {
      const detail = this.switches.labelErrorNamesTransaction
        ? `, relate to txn [${holder.id}], status [${holder.status}]`
        : "";
      refuse(`Label [${label}] has already been used${detail}.`);
    }
    const transaction: Transaction = {
      id: ++this.lastId,
      database,
      label,
      status: "PREPARE",
      startedAt: this.clock.now(),
    };
    labels.delete(label);
    labels.set(label, transaction);
    return transaction;
  }

  /** Forgets finished loads, in one database or in all. */
  evict(database?: string): void {
    for (const [name, labels] of this.databases) {
      if (database !== undefined && name !== database) continue;
      for (const [label, transaction] of labels) if (finished(transaction)) labels.delete(label);
    }
  }
}
