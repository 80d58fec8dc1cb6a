import { randomBytes } from "node:crypto";
import pg from "pg";
import { containerOnLoopback } from "../servers/docker.js";

const IMAGE = process.env.TIDEMARK_TEST_CITUS_IMAGE || "citusdata/citus:13.0";
const WORKERS = ["worker1", "worker2"];

/** A coordinator and two workers in Docker. Only the coordinator's port is published, on loopback, and it needs a password. */
export async function startCitus() {
  const { Network, Wait } = await import("testcontainers");
  const coordinator = await containerOnLoopback(IMAGE, 5432);
  const network = await new Network().start();
  const password = randomBytes(12).toString("hex");
  const node = (container, alias, environment) =>
    container
      .withNetwork(network)
      .withNetworkAliases(alias)
      .withEnvironment(environment)
      .withCommand(["postgres", "-c", "citus.enable_statistics_collection=off", "-c", "fsync=off"])
      // The image starts the server once to set it up, and then again.
      .withWaitStrategy(Wait.forLogMessage(/ready to accept connections/, 2));
  const nodes = await Promise.all([
    node(coordinator, "coordinator", { POSTGRES_PASSWORD: password }).start(),
    ...WORKERS.map(async (alias) =>
      node(await containerOnLoopback(IMAGE), alias, { POSTGRES_HOST_AUTH_METHOD: "trust" }).start(),
    ),
  ]);
  const url = `postgres://postgres:${password}@127.0.0.1:${nodes[0].getMappedPort(5432)}/postgres`;
  const client = new pg.Client(url);
  await client.connect();
  for (const alias of WORKERS) await client.query("SELECT citus_add_node($1, 5432)", [alias]);
  await client.end();
  return { url, stop: () => Promise.all(nodes.map((each) => each.stop())).then(() => network.stop()) };
}
