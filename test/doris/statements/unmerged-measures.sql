CREATE TABLE IF NOT EXISTS `dw`.`totals` (
  `ts` DATETIME NOT NULL,
  `k` VARCHAR(65533) NULL,
  `names` BIGINT NULL,
  `p95` DOUBLE NULL,
  `top_k` STRING NULL,
  `top_v` STRING NULL,
  `tidemark_epoch` BIGINT NOT NULL
)
UNIQUE KEY (`ts`, `k`)
AUTO PARTITION BY RANGE (date_trunc(`ts`, 'month')) ()
DISTRIBUTED BY HASH (`ts`, `k`) BUCKETS 4
PROPERTIES ("enable_unique_key_merge_on_write" = "true", "function_column.sequence_col" = "tidemark_epoch", "replication_allocation" = "tag.location.default: 3");

INSERT INTO `dw`.`totals` WITH LABEL tidemark_totals_60413394_0wner_0_0 (`ts`, `k`, `names`, `p95`, `top_k`, `top_v`, `tidemark_epoch`, `__DORIS_DELETE_SIGN__`)
SELECT /*+ SET_VAR(disable_streaming_preaggregations = true) */ t AS c0, k0 AS c1, e_v0 AS c2, e_v1 AS c3, e_v2 AS c4, e_v3 AS c5, CASE WHEN is_unfit = 0 THEN 1800000000000 END AS c6, CASE WHEN is_unfit = 0 THEN 1 - in_expected END AS c7
FROM (
SELECT *, CASE WHEN n_expected > 1
  OR n_stored > 1
  OR length(k0) > 65533
  OR e_v0 NOT BETWEEN -9223372036854775808 AND 9223372036854775807 THEN 1 ELSE 0 END AS is_unfit
FROM (
SELECT *, least(n_expected, 1) AS in_expected, least(n_stored, 1) AS in_stored,
  CASE WHEN n_expected <> 1
    OR n_stored <> 1
    OR NOT (e_v0 <=> s_v0)
    OR NOT (e_v1 <=> s_v1 OR coalesce(abs(e_v1 - s_v1) <= least(abs(e_v1), abs(s_v1)) * 1e-12, FALSE))
    OR NOT (e_v2 <=> s_v2)
    OR NOT (e_v3 <=> s_v3) THEN 1 ELSE 0 END AS differs
FROM (
SELECT t, k0, max(e_v0) AS e_v0, max(s_v0) AS s_v0, max(e_v1) AS e_v1, max(s_v1) AS s_v1, max(e_v2) AS e_v2, max(s_v2) AS s_v2, max(e_v3) AS e_v3, max(s_v3) AS s_v3, sum(is_expected) AS n_expected, sum(is_stored) AS n_stored
FROM (
SELECT t, k0, v0 AS e_v0, NULL AS s_v0, v1 AS e_v1, NULL AS s_v1, v2 AS e_v2, NULL AS s_v2, v3 AS e_v3, NULL AS s_v3, 1 AS is_expected, 0 AS is_stored
FROM (
SELECT CAST(t AS DATETIME) AS t, k0 AS k0, CAST(v0 AS LARGEINT) AS v0, CAST(v1 AS DOUBLE) AS v1, v2 AS v2, v3 AS v3
FROM (
SELECT date_trunc(`events`.`ts`, 'minute') AS t,
  `events`.`k` AS k0,
  count(DISTINCT `events`.`k`) AS v0,
  element_at(array_sort(collect_list(CAST(`events`.`f` AS DOUBLE))), CAST(floor((nullif(count(CAST(`events`.`f` AS DOUBLE)), 0) - 1) * CAST(0.95 AS DOUBLE)) AS BIGINT) + 1) + ((nullif(count(CAST(`events`.`f` AS DOUBLE)), 0) - 1) * CAST(0.95 AS DOUBLE) - floor((nullif(count(CAST(`events`.`f` AS DOUBLE)), 0) - 1) * CAST(0.95 AS DOUBLE))) * (element_at(array_sort(collect_list(CAST(`events`.`f` AS DOUBLE))), CAST(ceil((nullif(count(CAST(`events`.`f` AS DOUBLE)), 0) - 1) * CAST(0.95 AS DOUBLE)) AS BIGINT) + 1) - element_at(array_sort(collect_list(CAST(`events`.`f` AS DOUBLE))), CAST(floor((nullif(count(CAST(`events`.`f` AS DOUBLE)), 0) - 1) * CAST(0.95 AS DOUBLE)) AS BIGINT) + 1)) AS v1,
  concat('[', regexp_replace(nullif(topn(CAST(`events`.`k` AS STRING), 3, 2147483647), '{}'), '[{]?("(?:[^"\\\\]|\\\\.)*"):([0-9]+)[}]?', '{"value":\\1,"count":\\2}'), ']') AS v2,
  concat('[', regexp_replace(nullif(topn(CAST(`events`.`v` AS STRING), 3, 2147483647), '{}'), '[{]?"([^"]*)":([0-9]+)[}]?', '{"value":\\1,"count":\\2}'), ']') AS v3
FROM `dw`.`events`
WHERE `events`.`ts` >= CAST('2025-03-08 12:00:00' AS DATETIME) AND `events`.`ts` < CAST('2025-03-10 12:00:00' AS DATETIME)
GROUP BY 1, 2
HAVING count(*) > 0
) computed
) expected_rows
UNION ALL
SELECT t, k0, NULL AS e_v0, v0 AS s_v0, NULL AS e_v1, v1 AS s_v1, NULL AS e_v2, v2 AS s_v2, NULL AS e_v3, v3 AS s_v3, 0 AS is_expected, 1 AS is_stored
FROM (
  SELECT `ts` AS t, `k` AS k0, `names` AS v0, `p95` AS v1, `top_k` AS v2, `top_v` AS v3
  FROM `dw`.`totals`
  WHERE `ts` >= CAST('2025-03-08 12:00:00' AS DATETIME) AND `ts` < CAST('2025-03-10 12:00:00' AS DATETIME)
) stored_rows
) both_sides
GROUP BY t, k0
) by_key
) paired
WHERE differs = 1
) checked
WHERE (SELECT count(*) FROM `tidemark`.`jobs` WHERE shard = 20 AND job_name = 'totals' AND part = 'holder' AND owner_id = '0wner' AND expires_s > 0) = 1;
