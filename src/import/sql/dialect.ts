export type Dialect = "doris" | "postgres";

export function quoteName(name: string, dialect: Dialect): string {
  const quote = dialect === "doris" ? "`" : '"';
  return quote + name.replaceAll(quote, quote + quote) + quote;
}

/** Signs of each dialect, and their weights. The heavy ones are statements that only it has. */
const SIGNS: Record<Dialect, readonly (readonly [weight: number, RegExp])[]> = {
  doris: [
    [10, /\bcreate\s+job\b|\bdistributed\s+by\s+(?:hash|random)\b|\binsert\s+overwrite\b/i],
    [10, /\bbuild\s+(?:immediate|deferred)\b|\brefresh\s+(?:auto|complete)\b|\b(?:duplicate|aggregate)\s+key\s*\(/i],
    [3, /`/],
    [
      2,
      /\b(?:curdate|ifnull|date_format|date_sub|from_unixtime|to_bitmap|[a-z]{3,7}_floor|[a-z]{3,7}s_(?:add|sub))\(/i,
    ],
    [2, /\binterval\s+-?\d|\bdate_trunc\(\s*[\w.]+\s*,\s*['"]|\bas\s+datetime\s*\)|\badd\s+rollup\b/i],
  ],
  postgres: [
    [10, /\btimescaledb\.|\bcron\.schedule|\bon\s+conflict\b|\btime_bucket|\bplpgsql\b/i],
    [3, /::|\$\$|\btimestamptz\b|\btime\s+zone\b|\bfilter\s*\(\s*where\b|\bwith\s+(?:no\s+)?data\b|\bdate_bin\(/i],
    [1, /\binterval\s+'|\bdate_trunc\(\s*'/i],
  ],
};

/** The dialect that a file is written in. Plain SQL may show no sign of either. */
export function detectDialect(sql: string): Dialect | undefined {
  const code = sql.replace(/--[^\n]*|^#[^\n]*|\/\*[^]*?(?:\*\/|$(?![^]))|'[^']*'?/gm, (text) =>
    text.startsWith("'") ? "''" : " ",
  );
  const score = (dialect: Dialect) =>
    SIGNS[dialect].reduce((sum, [weight, sign]) => sum + (sign.test(code) ? weight : 0), 0);
  const lead = score("doris") - score("postgres");
  if (lead === 0) return undefined;
  return lead > 0 ? "doris" : "postgres";
}
