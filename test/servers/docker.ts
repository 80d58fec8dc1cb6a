import { get } from "node:http";

/** Asked first, because testcontainers goes on to try other sockets when DOCKER_HOST does not answer. */
export function dockerAnswers() {
  const host = process.env.DOCKER_HOST || "unix:///var/run/docker.sock";
  const tcp = URL.parse(host);
  if (!tcp || !["unix:", "tcp:", "http:"].includes(tcp.protocol)) return false;
  const address =
    tcp.protocol === "unix:" ? { socketPath: tcp.pathname } : { host: tcp.hostname, port: tcp.port || 2375 };
  return new Promise((resolve) => {
    get({ ...address, path: "/_ping", signal: AbortSignal.timeout(3000) }, (response) => {
      response.resume();
      resolve(response.statusCode === 200);
    }).on("error", () => resolve(false));
  });
}

/** A container that publishes one port, on loopback. Docker's default is every interface. */
export async function containerOnLoopback(image, port?: number) {
  // Testcontainers' clean-up container holds the Docker socket, and its port cannot be kept to loopback.
  process.env.TESTCONTAINERS_RYUK_DISABLED = "true";
  const { GenericContainer } = await import("testcontainers");
  class OnLoopback extends GenericContainer {
    constructor() {
      super(image);
      if (port === undefined) return;
      this.withExposedPorts(port);
      this.hostConfig.PortBindings = { [`${port}/tcp`]: [{ HostIp: "127.0.0.1", HostPort: "0" }] };
    }
  }
  return new OnLoopback();
}
