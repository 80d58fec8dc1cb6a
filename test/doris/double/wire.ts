import { createHash } from "node:crypto";
import { once } from "node:events";
import { type AddressInfo, createServer, type Socket } from "node:net";
import mysql from "mysql2";
import { DorisError } from "./errors.js";
import { disconnect, runQuery } from "./execution.js";
import { encodeError, encodeReply } from "./packets.js";
import { type Cluster, Session } from "./session.js";
import type { Type } from "./types.js";
import type { Value } from "./values.js";

/** Rows when it has columns, and otherwise an OK packet. */
export interface Reply {
  columns?: { name: string; type: Type }[];
  rows?: Value[][];
  affectedRows?: number;
  warnings?: number;
  info?: string;
}

export interface FrontEnd {
  /** `127.0.0.1:port` */
  host: string;
  port: number;
  /** Drops its connections and refuses new ones. */
  stop: () => Promise<void>;
  /** Listens again, on the same port. */
  start: () => Promise<void>;
}

interface Login {
  user: string;
  database?: string;
  authPluginData1: Buffer;
  authPluginData2: Buffer;
  authToken: Buffer;
}

/** LONG_FLAG, CONNECT_WITH_DB, PROTOCOL_41, SECURE_CONNECTION and PLUGIN_AUTH. */
const CAPABILITIES = 0x4 | 0x8 | 0x200 | 0x8000 | 0x80000;
const COM_QUERY = 0x03;
const COM_STMT_PREPARE = 0x16;

const sha1 = (...parts: Buffer[]) => createHash("sha1").update(Buffer.concat(parts)).digest();

function knowsPassword(login: Login, password: string | undefined): boolean {
  if (!password) return password === "" && login.authToken.length === 0;
  const secret = sha1(Buffer.from(password));
  const mask = sha1(login.authPluginData1, login.authPluginData2, sha1(secret));
  return login.authToken.equals(secret.map((byte, i) => byte ^ mask[i]));
}

function serve(socket: Socket, session: (user: string) => Session, id: number, users: Record<string, string>): void {
  socket.setNoDelay(true);
  const connection = mysql.createConnection({ stream: socket, isServer: true });
  // A client may vanish at any moment.
  connection.on("error", () => socket.destroy());
  const expectCommand = () => Object.assign(connection, { sequenceId: 0 });

  const admit = (login: Login, answer: (error: null, refusal?: { code: number; message: string }) => void) => {
    const { user, database } = login;
    const opened = session(user);
    if (!knowsPassword(login, users[user] ?? opened.cluster.accounts.get(user)?.password)) {
      const used = login.authToken.length ? "YES" : "NO";
      return answer(null, {
        code: 1045,
        message: `Access denied for user '${user}@127.0.0.1' (using password: ${used})`,
      });
    }
    if (database && !opened.cluster.catalog.databases.has(database)) {
      return answer(null, { code: 1049, message: `Unknown database '${database}'` });
    }
    opened.database = database || undefined;
    opened.cluster.sessions.add(opened);
    socket.on("close", () => opened.connected && disconnect(opened));

    const query = (sql: string) => {
      void runQuery(sql, opened, () => socket.destroy())
        .then(encodeReply)
        .catch((error) =>
          encodeError(error instanceof DorisError ? error : new DorisError(`the Doris double broke: ${error.stack}`)),
        )
        .then((bytes) => socket.writable && socket.write(bytes));
    };
    // mysql2 reports SET as a statement to prepare; the command's code tells the two apart.
    let text = "";
    for (const event of ["query", "stmt_prepare"]) connection.on(event, (sql: string) => (text = sql));
    connection.on("packet", (_: unknown, known: boolean, command: number) => {
      expectCommand();
      if (command === COM_QUERY) query(text);
      else if (command === COM_STMT_PREPARE || !known)
        socket.write(encodeError(new DorisError("Unsupported command", 1047)));
    });
    answer(null);
    expectCommand();
  };

  connection.serverHandshake({
    protocolVersion: 10,
    serverVersion: "5.7.99",
    connectionId: id,
    statusFlags: 0,
    characterSet: 33,
    capabilityFlags: CAPABILITIES,
    authCallback: admit,
  });
}

export async function startFrontEnd(cluster: Cluster, index: number, users: Record<string, string>): Promise<FrontEnd> {
  const sockets = new Set<Socket>();
  // Each front end numbers its own connections, so numbers collide between them.
  let connections = 0;
  const server = createServer((socket) => {
    const id = ++connections;
    sockets.add(socket);
    socket.on("close", () => sockets.delete(socket));
    serve(socket, (user) => new Session(cluster, id, index, user), id, users);
  });

  let port = 0;
  const start = async () => {
    if (!server.listening) await once(server.listen(port, "127.0.0.1"), "listening");
  };
  const stop = async () => {
    if (!server.listening) return;
    for (const socket of sockets) socket.destroy();
    await once(server.close(), "close");
  };
  await start();
  port = (server.address() as AddressInfo).port;
  return { host: `127.0.0.1:${port}`, port, start, stop };
}
