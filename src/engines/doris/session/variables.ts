import { TidemarkError } from "../../../errors.js";
import type { Row } from "../../engine.js";

const VERSION_CACHE = "cloud_partition_version_cache_ttl_ms";

export type Variables = Readonly<Record<string, string>>;

/** Set on every session, where the server has them. */
const REQUIRED: Variables = {
  enable_insert_strict: "true",
  // With it, a load into an old and a new automatic partition can crash a back end. It only makes replicas agree on
  // which of two rows with one key wins, and no load of ours has two.
  enable_strict_consistency_dml: "false",
  // With streaming, bitmap_union loses members when there are many groups. See also `EXACT_BITMAPS`.
  disable_streaming_preaggregations: "true",
  // A cast that fails must give NULL, which is how a value that does not fit is found.
  enable_strict_cast: "false",
  // `keep` deletes by time and `erase` by key, from a target that may be partitioned by another column.
  delete_without_partition: "true",
  enable_insert_value_auto_cast: "false",
  enable_unique_key_partial_update: "false",
  enable_sql_cache: "false",
  // These let min() and max() answer with a deleted row, or with a text that is cut short.
  enable_pushdown_minmax_on_unique: "false",
  enable_pushdown_string_minmax: "false",
  // Statements of one turn may use different connections and front ends, and each must see the last one's writes.
  enable_strong_consistency_read: "true",
  group_commit: "off_mode",
  insert_visible_timeout_ms: "10000",
  // A view with a grace period answers with old rows, which a sweep would then take for the partition's current ones.
  enable_materialized_view_rewrite: "false",
  enable_dml_materialized_view_rewrite: "false",
  // These four bring back deleted and replaced rows.
  skip_delete_sign: "false",
  skip_delete_bitmap: "false",
  skip_delete_predicate: "false",
  skip_storage_engine_merge: "false",
  dry_run_query: "false",
  default_order_by_limit: "-1",
  sql_dialect: "doris",
  // A cluster that was upgraded to 2.1 may still have the old planner, which types expressions differently.
  experimental_enable_nereids_planner: "true",
  enable_nereids_dml: "true",
};

/** These can drop rows with no error. No SET can undo them: the master runs a follower's INSERT with the global value. */
const LOSSY: Readonly<Record<string, { readonly safe: RegExp; readonly remedy: string }>> = {
  sql_select_limit: { safe: /^(-\d+|9223372036854775807)$/, remedy: "9223372036854775807" },
  skip_bad_tablet: { safe: /^false$/, remedy: "false" },
  skip_missing_version: { safe: /^false$/, remedy: "false" },
};

export function checkGlobals(globals: Variables): void {
  for (const [name, { safe, remedy }] of Object.entries(LOSSY)) {
    if (safe.test(globals[name] ?? remedy)) continue;
    throw new TidemarkError("FAILED", `the cluster has ${name} = ${globals[name]}, so a load could leave rows out`, {
      hint: `Set it only in the sessions that need it, and run: SET GLOBAL ${name} = ${remedy};`,
    });
  }
}

export function isCloud(variables: Variables): boolean {
  return /cloud mode/i.test(variables.version_comment ?? "");
}

/** `REQUIRED`, and what only this kind of cluster needs. */
export function requiredFor(variables: Variables): Variables {
  return isCloud(variables) ? { ...REQUIRED, [VERSION_CACHE]: "0" } : REQUIRED;
}

/**
 * A cached version can hide a load. In releases where the cache is off by default, the variable may be static, so that
 * a session's SET would change it for everyone on that front end. `shown` holds the rows of SHOW VARIABLES.
 */
export function checkVersionCache(variables: Variables, shown: readonly Row[]): void {
  const row = shown.find(({ Variable_name: name }) => name === VERSION_CACHE);
  if (!row || !isCloud(variables) || row.Value === "0" || Number(row.Default_Value) > 0) return;
  throw new TidemarkError("FAILED", `the cluster has ${VERSION_CACHE} = ${row.Value}, so a read could miss a load`, {
    hint: `This release may share that value between all sessions. Upgrade it, or run: SET GLOBAL ${VERSION_CACHE} = 0;`,
  });
}

/** Variables that are set for each statement, and others that change which rows or values come back. */
const ALSO_RESERVED = `time_zone sql_mode query_timeout insert_timeout max_execution_time enable_unicode_name_support
  ${VERSION_CACHE} show_hidden_columns insert_max_filter_ratio insert_visible_timeout_return_mode autocommit
  unique_key_update_mode require_sequence_in_insert limit_rows_for_single_instance ignore_split_type
  truncate_char_or_varchar_columns check_overflow_for_decimal decimal_overflow_scale div_precision_increment
  enable_decimal256 serde_dialect return_object_data_as_binary group_by_and_having_use_alias_first forward_to_master
  enable_query_cache enable_partition_cache disable_nereids_rules plan_nereids_dump use_fix_replica
  character_set_client character_set_connection character_set_results`.split(/\s+/);

/** Doris takes a name in any letter case, and with or without this prefix. */
function plainName(name: string): string {
  return name.toLowerCase().replace(/^experimental_/, "");
}

const RESERVED = new Set([...Object.keys({ ...REQUIRED, ...LOSSY }), ...ALSO_RESERVED].map(plainName));

/** Whether a user may not set this variable. */
export function isReserved(name: string): boolean {
  return RESERVED.has(plainName(name));
}
