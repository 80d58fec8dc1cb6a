import { existsSync } from "node:fs";
import { join } from "node:path";
import type { ConnectionOptions } from "node:tls";
import { badUsage } from "../../../errors.js";
import { checkClientKey, readPem, type TlsProblem } from "../../tls.js";
import { oneOf } from "./url.js";

const MODES = ["disable", "allow", "prefer", "require", "verify-ca", "verify-full", "no-verify"] as const;
type Mode = (typeof MODES)[number];

/** The driver's own option, `ssl`. */
const MODE_BY_SSL = {
  true: "verify-full",
  "1": "verify-full",
  require: "verify-full",
  false: "disable",
  "0": "disable",
  "no-verify": "no-verify",
} as const;

/** Where Debian, Red Hat, and Alpine or macOS keep the authorities that `sslrootcert=system` means. */
const SYSTEM_BUNDLES = ["/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/cert.pem"];

export interface TlsPlan {
  readonly options: ConnectionOptions;
  /** Whether to go on without TLS when the server offers none, or lets this user in only without it. */
  readonly isOptional: boolean;
  /** `sslnegotiation=direct`. */
  readonly isDirect: boolean;
  /** What the server's certificate is checked against, for messages. */
  readonly authorities: string;
}

function setting(url: URLSearchParams, option: string): string | undefined {
  return url.getAll(option).at(-1) || process.env[`PG${option.toUpperCase()}`] || undefined;
}

/** From the URL, else the environment, else libpq's folder. */
function fileOf(url: URLSearchParams, option: string, defaultName: string): string | undefined {
  // homedir() throws for a user with no home, as a container's may be.
  const usual = process.env.HOME && join(process.env.HOME, ".postgresql", defaultName);
  return setting(url, option) ?? (usual && existsSync(usual) ? usual : undefined);
}

/** Undefined when nobody has asked for anything. */
function modeOf(url: URLSearchParams): Mode | undefined {
  const [sslmode, ssl] = ["sslmode", "ssl"].map((option) => url.getAll(option).at(-1));
  if (sslmode) return oneOf("sslmode", sslmode, MODES);
  if (["sslrootcert", "sslcert", "sslkey"].some((option) => url.get(option))) return "verify-full";
  if (ssl) return MODE_BY_SSL[oneOf("ssl", ssl, Object.keys(MODE_BY_SSL) as (keyof typeof MODE_BY_SSL)[])];
  if (url.get("sslnegotiation") === "direct") return "verify-full";
  const { PGSSLMODE, PGSSLROOTCERT } = process.env;
  const mode = PGSSLMODE ? oneOf("PGSSLMODE", PGSSLMODE, MODES) : undefined;
  if (mode && mode !== "allow") return mode;
  return PGSSLROOTCERT === "system" ? "verify-full" : undefined;
}

/**
 * libpq checks little or nothing below verify-full. Here any `sslmode` checks both the authority and the host name,
 * unless the URL asks for libpq's meanings.
 */
function checksOf(mode: Mode | undefined, url: URLSearchParams, root: string | undefined): "none" | "ca" | "full" {
  if (mode === undefined || mode === "no-verify") return "none";
  if (mode === "verify-full" || root === "system" || url.get("uselibpqcompat") !== "true") return "full";
  if (mode === "allow" || mode === "prefer") return "none";
  if (root) return "ca";
  if (mode === "require") return "none";
  throw badUsage("sslmode=verify-ca has no authority to check against", "Add sslrootcert=FILE to the URL.");
}

/** Undefined for no TLS. The files are read at each call, so a renewed certificate needs no restart. */
export function planTls(url: URLSearchParams): TlsPlan | undefined {
  const mode = modeOf(url);
  if (mode === "disable") return undefined;
  const root = fileOf(url, "sslrootcert", "root.crt");
  const checks = checksOf(mode, url, root);
  const read = (option: string, path: string | undefined): string | undefined => path && readPem(option, path);

  const cert = read("sslcert", fileOf(url, "sslcert", "postgresql.crt"));
  const key = cert && read("sslkey", fileOf(url, "sslkey", "postgresql.key"));
  const client = { cert, key, passphrase: url.get("sslpassword") ?? undefined };
  checkClientKey(client, "Check sslcert and sslkey. An encrypted key needs sslpassword.");

  const bundle = root === "system" ? process.env.SSL_CERT_FILE || SYSTEM_BUNDLES.find(existsSync) : root;
  const isDirect = setting(url, "sslnegotiation") === "direct";
  return {
    options: {
      ...client,
      rejectUnauthorized: checks !== "none",
      ...(checks !== "none" && {
        ca: read("sslrootcert", bundle),
        crl: read("sslcrl", fileOf(url, "sslcrl", "root.crl")),
      }),
      ...(checks === "ca" && { checkServerIdentity: () => undefined }),
    },
    isOptional: !isDirect && root !== "system" && (mode === undefined || mode === "allow" || mode === "prefer"),
    isDirect,
    authorities: bundle ?? "the public authorities that Node.js knows",
  };
}

export function tlsRemedy(problem: TlsProblem, { authorities }: TlsPlan): string {
  return {
    untrusted:
      `It was checked against ${authorities}. Set sslrootcert in the URL to the file of the authority that signed it. ` +
      "To encrypt with no check, as psql does for sslmode=require, set sslmode=no-verify.",
    "wrong-name":
      "Use a host name that the certificate lists. To check only who signed it, set sslmode=verify-ca&uselibpqcompat=true.",
    invalid: "Renew the server's certificate, and check this host's clock and any sslcrl file.",
    "client-certificate": "Set sslcert and sslkey in the URL to a certificate that the server trusts.",
    handshake: "Check the server's TLS settings. It must offer TLS 1.2 or later.",
  }[problem];
}
