import { readFileSync } from "node:fs";
import { createSecureContext, type SecureContextOptions } from "node:tls";
import { badUsage } from "../errors.js";

/** Why a TLS handshake failed. Each engine words the remedy with its own options. */
export type TlsProblem = "wrong-name" | "client-certificate" | "invalid" | "untrusted" | "handshake";

/** By message, since mysql2 overwrites the error's code. The first match wins. */
const PROBLEMS: readonly [RegExp, TlsProblem, string][] = [
  [/does not match certificate/, "wrong-name", "its certificate is for another host"],
  [/alert.*(certificate|unknown ca)/, "client-certificate", "it did not accept the client certificate"],
  [/certificate (has expired|is not yet valid|revoked)|CRL/, "invalid", "its certificate is not valid"],
  [/certificate|invalid CA/, "untrusted", "its certificate is not trusted"],
  [/SSL routines|secure TLS connection/, "handshake", "the TLS handshake failed"],
];

/** Undefined for a network error that has nothing to do with TLS. */
export function diagnoseTls({ message }: Error): { problem: TlsProblem; reason: string } | undefined {
  const [, problem, summary] = PROBLEMS.find(([pattern]) => pattern.test(message)) ?? [];
  const detail = /SSL routines:[^:]*:([^:]+)/.exec(message)?.[1] ?? message.trim();
  return problem && { problem, reason: `${summary} (${detail})` };
}

/** Reads the certificate or key file that `option` names. */
export function readPem(option: string, path: string): string {
  let text: string;
  try {
    text = readFileSync(path, "utf8");
  } catch (error) {
    // A key that was pasted in place of its path must not be shown.
    const shown = path.includes("-----") ? "its value" : path;
    const { code } = error as NodeJS.ErrnoException;
    throw badUsage(`${option}: cannot read ${shown} (${code})`, "Give the path of a file that this user may read.");
  }
  if (text.includes("-----BEGIN ")) return text;
  throw badUsage(`${option}: ${path} is not in PEM format`, 'Give a file that has a "-----BEGIN" line.');
}

/** Fails if the key is not the certificate's, or cannot be decrypted. Otherwise it would fail as if the server had. */
export function checkClientKey(options: SecureContextOptions, remedy: string): void {
  if (options.cert === undefined && options.key === undefined) return;
  if (options.cert === undefined || options.key === undefined) {
    throw badUsage("a client certificate and its key must be given together", remedy);
  }
  try {
    createSecureContext(options);
  } catch (error) {
    throw badUsage(`the client certificate and its key cannot be used (${(error as Error).message})`, remedy);
  }
}
