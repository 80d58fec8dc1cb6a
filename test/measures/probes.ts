import { blocksOf } from "../cli/pages.js";

/** SQL that asks the columns `seen` and `hits` about a value, exactly as docs/measures.md tells users to. */
export async function probes(db) {
  const blocks = blocksOf("docs/measures.md", "sql");
  if (db.dialect === "postgres") {
    for (const block of blocks.filter((text) => text.startsWith("CREATE FUNCTION"))) await db.sql(block);
    return { seen: (text) => `bloom_contains(seen, ${text})::int`, hits: (text) => `count_min(hits, ${text})` };
  }
  const [, seen, hits] = /SELECT (.*) AS seen,(.*) AS hits/s.exec(
    blocks.find((text) => text.includes("bitmap_has_all")),
  );
  return { seen: (text) => seen.replaceAll("'42'", text), hits: (text) => hits.replaceAll("'/pay'", text) };
}
