import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { runProgram, serverFolder } from "./process.js";

/**
 * Two private authorities, `ca` and `other-ca`, and what the first has signed: `server` for 127.0.0.1 alone, and
 * `client` for the user "holder". Each is a .crt and a .key file. `revoked.crl` revokes `server`.
 */
export async function makeCertificates(): Promise<{ path: (file: string) => string; stop: () => Promise<void> }> {
  const folder = serverFolder("certificates");
  const openssl = (args: string) => runProgram("openssl", args.split(" "), folder.path);
  const create = (name: string, subject: string, more = "") =>
    openssl(
      `req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=${subject} ` +
        `-keyout ${name}.key -out ${name}.crt${more}`,
    );
  const signed = " -CA ca.crt -CAkey ca.key -addext basicConstraints=CA:FALSE";
  await create("ca", "ca");
  await create("other-ca", "other-ca");
  await create("server", "server", `${signed} -addext subjectAltName=IP:127.0.0.1`);
  await create("client", "holder", signed);
  await openssl("pkey -in client.key -aes128 -passout pass:s3cret -out encrypted.key");

  writeFileSync(join(folder.path, "index"), "");
  writeFileSync(join(folder.path, "ca.conf"), "[ca]\ndefault_ca=own\n[own]\ndatabase=index\ndefault_md=sha256\n");
  const authority = "ca -config ca.conf -cert ca.crt -keyfile ca.key";
  await openssl(`${authority} -revoke server.crt`);
  await openssl(`${authority} -gencrl -crldays 2 -out revoked.crl`);
  return { path: (file) => join(folder.path, file), stop: folder.remove };
}
