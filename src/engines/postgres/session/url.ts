import { unescape } from "node:querystring";
import type pg from "pg";
import { parse } from "pg-connection-string";
import { badUsage } from "../../../errors.js";

export interface Host {
  /** A name, an address, or the folder of a Unix socket. */
  readonly host: string;
  readonly port: number;
}

const SESSION_KINDS = ["any", "read-write", "read-only", "primary", "standby", "prefer-standby"] as const;
type SessionKind = (typeof SESSION_KINDS)[number];

export interface PostgresUrl {
  /** In the order to try them. */
  readonly hosts: readonly Host[];
  /** `target_session_attrs`. */
  readonly sessionKind: SessionKind;
  readonly options: URLSearchParams;
  /** The user, the database and whatever else the driver reads for itself. */
  readonly config: pg.ClientConfig;
}

/** The driver would read these otherwise than libpq does, and prints a warning about `sslmode`. */
const OWN_OPTIONS = /^(host|port|ssl|sslmode|sslrootcert|sslcert|sslkey|sslnegotiation|uselibpqcompat)(=|$)/;

export function formatHost({ host, port }: Host): string {
  return `${host.includes(":") ? `[${host}]` : host}:${port}`;
}

/** Reads an option that is one of a few words, in any case. */
export function oneOf<Word extends string>(option: string, value: string, words: readonly Word[]): Word {
  const word = words.find((each) => each === value.trim().toLowerCase());
  if (word) return word;
  throw badUsage(`the connection's ${option} has an unknown value`, `Use one of: ${words.join(", ")}.`);
}

function parseHosts(authority: string, options: URLSearchParams): Host[] {
  const written = authority.split(",").map((entry) => /^\[?(.*?)\]?(?::(\d*))?$/s.exec(entry) ?? []);
  const list = (option: "host" | "port", group: number): string[] => {
    const inAuthority = written.map((entry) => unescape(entry[group] ?? "")).join(",");
    const text = options.getAll(option).at(-1) || inAuthority || process.env[`PG${option.toUpperCase()}`] || "";
    return text.split(",").map((entry) => entry.trim());
  };
  const [hosts, ports] = [list("host", 1), list("port", 2)];
  if (ports.length > 1 && ports.length !== hosts.length) {
    throw badUsage("the connection's hosts and ports differ in number", "Give one port, or one for each host.");
  }
  return hosts.map((host, index) => {
    const port = Number(ports[ports.length > 1 ? index : 0] || 5432);
    if (Number.isInteger(port) && port > 0 && port < 2 ** 16) return { host: host || "localhost", port };
    throw badUsage("the connection's port is not a number from 1 to 65535", "Correct the URL, or PGPORT.");
  });
}

/** Reads a URL as libpq does, with its several hosts. No message repeats the URL, which may hold a password. */
export function parseUrl(text: string): PostgresUrl {
  const [, start = "", authority = "", path = "", query = ""] =
    /^(\w+:\/\/(?:[^/?#]*@)?)([^/?#]*)([^?#]*)\??([^#]*)/.exec(text.trim()) ?? [];
  const options = new URLSearchParams(query);
  const others = query.split("&").filter((option) => !OWN_OPTIONS.test(option));
  const sessionKind = options.get("target_session_attrs") || process.env.PGTARGETSESSIONATTRS || "any";
  return {
    hosts: parseHosts(authority, options),
    sessionKind: oneOf("target_session_attrs", sessionKind, SESSION_KINDS),
    options,
    config: parse(`${start}localhost${path}?${others.join("&")}`) as pg.ClientConfig,
  };
}
