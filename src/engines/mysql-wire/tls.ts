import type { SslOptions } from "mysql2";
import { badUsage } from "../../errors.js";
import { checkClientKey, readPem, type TlsProblem } from "../tls.js";

const MODES = ["DISABLED", "PREFERRED", "REQUIRED", "VERIFY_CA", "VERIFY_IDENTITY"] as const;
const OPTIONS = ["ssl-mode", "ssl-ca", "ssl-cert", "ssl-key", "ssl"];
const CLIENT_SSL_FLAG = 0x800;

/** The options of MySQL's own client. All but the mode are paths. */
export interface Tls {
  readonly mode: (typeof MODES)[number];
  readonly ca: string | undefined;
  readonly cert: string | undefined;
  readonly key: string | undefined;
}

/** `ssl-mode`, `ssl_mode` and `sslMode` are one option, and so are the spellings of a mode. */
function sameWord(a: string, b: string): boolean {
  const plain = (word: string): string => word.replace(/[-_\s]/g, "").toLowerCase();
  return plain(a) === plain(b);
}

/** No message here repeats its input, which may hold part of a password. */
export function parseTls(query: URLSearchParams): Tls {
  const given = new Map<string, string>();
  for (const [name, value] of query) {
    const option = OPTIONS.find((each) => sameWord(each, name));
    if (!option) throw badUsage("the connection's URL has an unknown option", `Use only: ${OPTIONS.join(", ")}.`);
    if (given.has(option)) throw badUsage(`the connection's URL has ${option} twice`, "Keep one.");
    if (!value) throw badUsage(`${option} in the connection's URL is empty`, "Give it a value, or leave it out.");
    given.set(option, value);
  }
  const ca = given.get("ssl-ca");
  return { mode: modeOf(given, ca !== undefined), ca, cert: given.get("ssl-cert"), key: given.get("ssl-key") };
}

function modeOf(given: ReadonlyMap<string, string>, hasCa: boolean): Tls["mode"] {
  const ssl = given.get("ssl")?.toLowerCase();
  if (ssl !== undefined && (given.has("ssl-mode") || !["true", "false"].includes(ssl))) {
    throw badUsage("ssl in the connection's URL must be true or false, with no ssl-mode", "Use only ssl-mode.");
  }
  if (ssl !== undefined) return ssl === "true" ? "VERIFY_IDENTITY" : "DISABLED";
  const mode = MODES.find((each) => sameWord(each, given.get("ssl-mode") ?? "PREFERRED"));
  if (!mode) throw badUsage("the connection's ssl-mode has an unknown value", `Use one of: ${MODES.join(", ")}.`);
  // Anyone can get a certificate from a public authority, so that check alone would prove nothing.
  if (mode === "VERIFY_CA" && !hasCa) {
    throw badUsage("ssl-mode=VERIFY_CA has no authority to check against", "Add ssl-ca=FILE to the URL.");
  }
  return hasCa && (mode === "PREFERRED" || mode === "REQUIRED") ? "VERIFY_CA" : mode;
}

/** The files are read at each call, so a renewed certificate needs no restart. */
export function sslOptions({ mode, ca, cert, key }: Tls): SslOptions | undefined {
  if (mode === "DISABLED") return undefined;
  const client = { cert: cert && readPem("ssl-cert", cert), key: key && readPem("ssl-key", key) };
  checkClientKey(client, "Check ssl-cert and ssl-key. The key must not be encrypted.");
  return {
    ...client,
    ca: ca && readPem("ssl-ca", ca),
    rejectUnauthorized: mode === "VERIFY_CA" || mode === "VERIFY_IDENTITY",
    verifyIdentity: mode === "VERIFY_IDENTITY",
  };
}

/** Reads the flag in a server's first packet. Undefined until enough of the packet has come. */
export function offersTls(greeting: Buffer): boolean | undefined {
  // After the header and the protocol's number: the version, a NUL, an id of 4 bytes, 9 of the salt, and the flags.
  const versionEnd = greeting.indexOf(0, 5);
  const flagsAt = versionEnd + 14;
  if (versionEnd < 0 || greeting.length < flagsAt + 2) return undefined;
  return (greeting.readUInt16LE(flagsAt) & CLIENT_SSL_FLAG) !== 0;
}

export function tlsRemedy(problem: TlsProblem | "not-offered", { ca }: Tls): string {
  return {
    untrusted:
      `It was checked against ${ca ?? "the public authorities that Node.js knows"}. Set ssl-ca in the URL to the file ` +
      "of the authority that signed it. To encrypt with no check, set only ssl-mode=REQUIRED.",
    "wrong-name": "Use a host name that the certificate lists. To check only who signed it, set ssl-mode=VERIFY_CA.",
    invalid: "Renew the server's certificate, and check this host's clock.",
    "client-certificate": "Set ssl-cert and ssl-key in the URL to a certificate that the server trusts.",
    handshake: "Check the server's TLS settings. It must offer TLS 1.2 or later.",
    "not-offered": "Turn TLS on at the server. To connect unencrypted, set ssl-mode=DISABLED in the URL.",
  }[problem];
}
