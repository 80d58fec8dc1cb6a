import { isIP } from "node:net";

/** Names that no public DNS server answers for. Docker Desktop uses `host.docker.internal` for the host. */
const LOCAL_NAME = /(^|\.)localhost$|^host\.docker\.internal$/;

export function isLoopback(address: string): boolean {
  return /^(::ffff:)?127\.|^::1$/.test(address);
}

/**
 * Whether a server on loopback may answer a request with this `Host`. A web site can point its own name at 127.0.0.1
 * and then read the answers through a visitor's browser (DNS rebinding). A browser always sends that name.
 */
export function isLocalHost(header: string | undefined, listensOn: string): boolean {
  if (header === undefined) return true;
  const name = header.toLowerCase().replace(/\.?(:\d*)?$/, "");
  return isIP(name.replace(/^\[(.*)\]$/, "$1")) !== 0 || LOCAL_NAME.test(name) || name === listensOn;
}
