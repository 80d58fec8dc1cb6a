import type { ConnectionOptions } from "../../define/config.js";
import { throwInFull } from "../../errors.js";
import type { Database } from "../engine.js";
import { parseAddress } from "../mysql-wire/address.js";
import { Client } from "./client.js";
import { mysqlSource } from "./source.js";

const PORT = 3306;

/** MySQL 8.0.17 or MariaDB 10.2, or later. It is only ever read, so it has no `target`. */
export function createMysqlDatabase(options: ConnectionOptions & { url: string }): Database {
  const client = new Client(parseAddress(options.url, options.hosts ?? [], PORT));
  return {
    now: () => client.now(),
    source: () => mysqlSource(client),
    sql: (text) => client.sendAlone(text).catch(throwInFull),
    close: async () => client.close(),
  };
}
