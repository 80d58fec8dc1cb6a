import { z } from "zod";
import { badUsage } from "../errors.js";
import { byForm, fields, parsed } from "./fields.js";
import { LIMITS } from "./limits.js";

export interface MetricsOptions {
  /** Where `start` serves `/metrics`, `/healthz` and the status page. Default: `"127.0.0.1:9464"`. */
  readonly listen?: string | number | false | undefined;
  /** A Pushgateway's URL. */
  readonly pushgateway?: string | undefined;
  /** The `job` label of what is pushed, which keeps apart projects that share a gateway. Default: `"tidemark"`. */
  readonly project?: string | undefined;
}

export interface Address {
  readonly host: string;
  readonly port: number;
}

const LOOPBACK = "127.0.0.1";

function parseListen(given: string): Address | false {
  const text = given.trim().toLowerCase();
  if (text === "off" || text === "false") return false;
  const [, host = LOOPBACK, port] = /^(?:http:\/\/)?(?:(\[[\da-f:.]+\]|[\w.-]*):)?(\d{1,5})\/?$/.exec(text) ?? [];
  if (port === undefined || Number(port) > 65_535) {
    throw badUsage("is not an address", 'Write a port, a host and a port such as "0.0.0.0:9464", or "off".');
  }
  if (host === "") {
    throw badUsage(`"${text}" names no host`, `Write "${LOOPBACK}:${port}", or "0.0.0.0:${port}" for every interface.`);
  }
  return { host: host.replace(/^\[|\]$/g, ""), port: Number(port) };
}

/** The URL is never shown, since it may hold a password. */
function parseGateway(given: string): string | undefined {
  const text = given.trim();
  if (/^(off|false|)$/i.test(text)) return undefined;
  const url = /^[\w.-]+:\d+\/?$/.test(text) ? `http://${text}` : text;
  if (/^https?:\/\/[^/?#]+(\/[^@?#]*)?$/i.test(url) && URL.canParse(url)) return url;
  throw badUsage('must be a URL such as "http://host:9091"', "Percent-encode any / ? or # in a password.");
}

export const metricsSchema = fields({
  listen: byForm<Address | false>((value) =>
    typeof value === "number" || value === false ? z.coerce.string().pipe(parsed(parseListen)) : parsed(parseListen),
  ).default({ host: LOOPBACK, port: 9464 }),
  pushgateway: parsed(parseGateway).optional(),
  project: z.string().trim().min(1, "is empty.").max(LIMITS.projectNameLength).default("tidemark"),
});

export type CheckedMetrics = z.output<typeof metricsSchema>;
