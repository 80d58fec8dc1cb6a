import { dirname, join } from "node:path";
import pg from "pg";
import { onTestFinished } from "vitest";
import { type PostgresServer, postgresBin } from "./postgres.js";
import { freePort, runProgram, serverFolder, startServer } from "./process.js";

/** A hot standby made from a server's files, which are copied while it is stopped. It follows no later change. */
export async function startStandby(primary: PostgresServer): Promise<string> {
  const folder = serverFolder("standby");
  const data = join(folder.path, "data");
  await primary.pause();
  await runProgram("cp", ["-a", join(dirname(primary.logFile), "data"), data], folder.path);
  await runProgram("touch", [join(data, "standby.signal")], folder.path);
  await primary.resume();
  const port = await freePort();
  const url = `postgres://postgres@127.0.0.1:${port}/postgres`;
  const settings = [`port=${port}`, "listen_addresses=127.0.0.1", "unix_socket_directories=", "max_connections=200"];
  const server = await startServer({
    program: postgresBin("postgres"),
    args: ["-D", data, ...settings.flatMap((setting) => ["-c", setting])],
    cwd: folder.path,
    logFile: join(folder.path, "postgres.log"),
    async ready() {
      const client = new pg.Client({ connectionString: url });
      await client.connect();
      await client.end();
    },
    killSignal: "SIGQUIT",
  });
  onTestFinished(() => server.stop("SIGQUIT").then(folder.remove));
  return url;
}
