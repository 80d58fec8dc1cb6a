import { readdirSync, readFileSync } from "node:fs";
import { get } from "node:http";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { parse } from "yaml";
import { serve } from "../../src/observe/server.js";
import { containerOnLoopback } from "../servers/docker.js";
import { ROOT } from "../support/cli.js";

test("a server on loopback answers only to local names", async () => {
  const served = await serve({ host: "127.0.0.1", port: 0 }, []);
  onTestFinished(() => served.close());
  const statusOf = (path, host) =>
    new Promise((resolve) =>
      get(served.url + path, { headers: { host } }, (reply) => resolve(reply.resume().statusCode)),
    );
  for (const path of ["/", "/metrics", "/healthz"]) {
    for (const host of ["127.0.0.1:9464", "LocalHost", "localhost.:80", "[::1]:9464", "[::1]", "runner.localhost"])
      expect([host, await statusOf(path, host)]).toEqual([host, 200]);
    for (const host of ["site.example:9464", "localhost.example", "127.0.0.1.example", "notlocalhost"])
      expect([host, await statusOf(path, host)]).toEqual([host, 403]);
  }
});

test("the compose file publishes every port on loopback", () => {
  const services = Object.values<any>(parse(readFileSync(join(ROOT, "docker-compose.yml"), "utf8")).services);
  const ports = services.flatMap((service) => service.ports ?? []);
  expect(ports.length).toBeGreaterThan(0);
  expect(ports.filter((port) => !String(port).startsWith("127.0.0.1:"))).toEqual([]);
  expect(services.filter((service) => service.network_mode)).toEqual([]);
});

test("the tests' containers publish their ports on loopback", async () => {
  vi.stubEnv("TESTCONTAINERS_RYUK_DISABLED", "");
  const container: any = await containerOnLoopback("image", 9030);
  expect(container.hostConfig.PortBindings).toEqual({ "9030/tcp": [{ HostIp: "127.0.0.1", HostPort: "0" }] });
  expect(process.env.TESTCONTAINERS_RYUK_DISABLED).toBe("true");
  const publishers = readdirSync(join(ROOT, "test"), { recursive: true, encoding: "utf8" }).filter(
    (file) => file.endsWith(".ts") && /\.withExposedPorts\(/.test(readFileSync(join(ROOT, "test", file), "utf8")),
  );
  expect(publishers).toEqual([join("servers", "docker.ts")]);
});
