import { randomBytes } from "node:crypto";
import { expect } from "vitest";
import { at, succeeds } from "../support/world.js";

/** Roles belong to the whole server, which tests share. */
export async function createRole(db, options = "") {
  const name = `role_${randomBytes(6).toString("hex")}`;
  await db.sql(`CREATE ROLE ${name} ${options}`);
  await db.sql(`GRANT USAGE ON SCHEMA public TO ${name}`);
  return name;
}

export async function execute(db, ...statements) {
  for (const statement of statements) await db.sql(statement);
}

/** The first column of a query, as a role sees it, or "denied". */
export async function readAs(db, role, select) {
  await db.sql(`CREATE OR REPLACE FUNCTION public.read_as(who text, query text) RETURNS text LANGUAGE plpgsql AS $$
    DECLARE result text; BEGIN
      PERFORM set_config('role', who, true);
      EXECUTE format('SELECT string_agg(x::text, '' '' ORDER BY x) FROM (%s) rows (x)', query) INTO result;
      RETURN coalesce(result, '');
    EXCEPTION WHEN insufficient_privilege THEN RETURN 'denied'; END $$`);
  return (await db.sql(`SELECT public.read_as('${role}', $q$${select}$q$) AS result`))[0].result;
}

export async function apply(tidemark, now = "10:05") {
  const { jobs, errors } = await tidemark.apply({ now: at(now) });
  await succeeds({ passes: jobs.flatMap(({ passes }) => passes), errors });
}

/** The one error of a command that must be refused, with its hint. */
export async function refusal(running) {
  const { errors } = await running;
  expect(errors).toHaveLength(1);
  return JSON.stringify(errors[0]).replaceAll('\\"', '"');
}

/** A source with two tenants. */
export async function withEvents(database) {
  const db = await database.open();
  await db.table("e", { ts: "time", tenant: "text", k: "text", v: "bigint" });
  await db.insert("e", ["09:58", "a", "x", 1], ["09:58", "a", "y", 2], ["09:59", "b", "x", 4]);
  return db;
}
