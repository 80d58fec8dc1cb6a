import { randomUUID } from "node:crypto";
import { DorisError, refuse } from "./errors.js";
import type { Fault, Moment, Received } from "./faults.js";
import { checkStatement } from "./privileges.js";
import type { Session, Statement } from "./session.js";
import { parseStatements } from "./statements.js";
import { unlessAborted } from "./storage.js";
import type { Reply } from "./wire.js";

const LOADS = ["insert", "update", "delete"];

/** Runs every statement in a query and answers for the last, as Doris does. `cut` drops the client's connection. */
export async function runQuery(sql: string, session: Session, cut: () => void): Promise<Reply> {
  const origin = { frontEnd: session.frontEnd, connectionId: session.id };
  let received: Received = { ...origin, sql, kind: "unknown" };
  try {
    let reply: Reply = {};
    for (const statement of parseStatements(sql)) {
      const { kind, label, path } = statement;
      const table = path && `${path.at(-2) ?? session.database}.${path.at(-1)}`;
      received = { ...origin, sql: statement.sql, kind, table, label };
      session.cluster.log.push(received);
      reply = await runStatement(statement, received, session, cut);
    }
    return reply;
  } catch (error) {
    if (received.kind === "unknown") session.cluster.log.push(received);
    received.error = (error as Error).message;
    throw error;
  } finally {
    if (!session.connected) session.cluster.sessions.delete(session);
  }
}

export function disconnect(session: Session): void {
  const { cluster, current } = session;
  session.connected = false;
  if (!current) cluster.sessions.delete(session);
  else if (!LOADS.includes(current.received.kind) || cluster.switches.disconnectCancelsInsert) {
    current.cancel("cancelled because the client has gone");
  }
}

async function runStatement(
  statement: Statement,
  received: Received,
  session: Session,
  cut: () => void,
): Promise<Reply> {
  const { cluster } = session;
  const fault: Fault = Object.assign({}, ...[...cluster.hooks].map((hook) => hook(received)));
  const reach = async (moment: Moment, signal?: AbortSignal) => {
    if (fault.cut === moment) {
      cut();
      disconnect(session);
    }
    const hold = fault.hold?.[moment];
    if (hold) await unlessAborted(hold.wait(), signal ?? AbortSignal.any([cluster.stopped]));
    else if (moment === "start" && fault.cut === moment) refuse("the statement never arrived");
    if (fault.fail !== undefined && (fault.failAt ?? "start") === moment) refuse(fault.fail);
  };

  await reach("start");
  const cancelled = new AbortController();
  const cancel = (reason: string) => cancelled.abort(new DorisError(reason));
  const signal = AbortSignal.any([cancelled.signal, cluster.stopped]);
  const seconds = Number(session.get(LOADS.includes(statement.kind) ? "insert_timeout" : "query_timeout"));
  const dismiss = cluster.clock.after(seconds * 1000, () => cancel("Execute timeout"));
  let ran: Promise<void> | undefined;
  const running = () => (ran ??= reach("running", signal));

  cluster.sessions.add(session);
  session.hinted.clear();
  session.now = cluster.clock.now();
  session.current = { queryId: randomUUID().replace(/-(\w+)-(\w+)-(\w+)-/, "$1$2-$3"), received, cancel };
  let reply: Reply | void;
  try {
    checkStatement(session, statement);
    reply = await statement.run({ session, cluster, signal, fault, running, swapping: () => reach("swap", signal) });
    await running();
  } finally {
    dismiss();
    session.current = undefined;
  }
  await reach("reply");
  return reply ?? {};
}
