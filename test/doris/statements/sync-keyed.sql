DESC `dw`.`c`;

CREATE TABLE IF NOT EXISTS `dw`.`c` (
  `id` BIGINT NULL,
  `ts` DATETIME(6) NULL,
  `k` VARCHAR(64) NULL,
  `tidemark_epoch` BIGINT NOT NULL
)
UNIQUE KEY (`id`)
DISTRIBUTED BY HASH (`id`) BUCKETS 4
PROPERTIES ("enable_unique_key_merge_on_write" = "true", "function_column.sequence_col" = "tidemark_epoch");

SELECT * FROM (
SELECT 0 AS probe, (milliseconds_diff(t, CAST('0001-01-01 00:00:00' AS DATETIME)) - 62135596800000) AS found FROM (SELECT `ts` AS t FROM `dw`.`c` WHERE `ts` >= CAST('1000-01-01 00:00:00' AS DATETIME) AND `ts` < CAST('2025-03-10 10:03:00' AS DATETIME) ORDER BY `ts` DESC LIMIT 1) edge_0
) probes
LEFT JOIN (SELECT `ts` AS type_0_0, `id` AS type_0_1, `k` AS type_0_2 FROM `dw`.`e` LIMIT 0) types_0 ON TRUE;

SELECT 0 AS probe, (milliseconds_diff(t, CAST('0001-01-01 00:00:00' AS DATETIME)) - 62135596800000) AS found FROM (SELECT `ts` AS t FROM `dw`.`c` WHERE `ts` >= CAST('1000-01-01 00:00:00' AS DATETIME) AND `ts` < CAST('2025-03-10 10:03:00' AS DATETIME) ORDER BY `ts` LIMIT 1) edge_0;

SELECT * FROM (
SELECT 0 AS probe, (milliseconds_diff(t, CAST('0001-01-01 00:00:00' AS DATETIME)) - 62135596800000) AS found FROM (SELECT `ts` AS t FROM `dw`.`c` WHERE `ts` >= CAST('1000-01-01 00:00:00' AS DATETIME) AND `ts` < CAST('2025-03-10 10:03:00' AS DATETIME) ORDER BY `ts` DESC LIMIT 1) edge_0
UNION ALL
SELECT 1 AS probe, (milliseconds_diff(t, CAST('0001-01-01 00:00:00' AS DATETIME)) - 62135596800000) AS found FROM (SELECT `ts` AS t FROM `dw`.`e` WHERE `ts` >= CAST('1000-01-01 00:00:00' AS DATETIME) AND `ts` < CAST('2025-03-10 10:01:00' AS DATETIME) ORDER BY `ts` LIMIT 1) edge_1
) probes
LEFT JOIN (SELECT `ts` AS type_0_0, `id` AS type_0_1, `k` AS type_0_2 FROM `dw`.`e` LIMIT 0) types_0 ON TRUE;

SELECT CASE WHEN n_differing > 0 THEN bucket_at END AS found, sum(n_keys) AS n_keys,
  sum(n_missing) AS n_missing, sum(n_extra) AS n_extra, sum(n_differing) AS n_differing
FROM (
  SELECT (milliseconds_diff(date_trunc(t, 'minute'), CAST('0001-01-01 00:00:00' AS DATETIME)) - 62135596800000) AS bucket_at, count(*) AS n_keys,
    sum(1 - in_stored) AS n_missing, sum(1 - in_expected) AS n_extra, sum(differs) AS n_differing
  FROM (
    SELECT *, least(n_expected, 1) AS in_expected, least(n_stored, 1) AS in_stored,
      CASE WHEN n_expected <> 1
        OR n_stored <> 1
        OR NOT (e_v1 <=> s_v1) THEN 1 ELSE 0 END AS differs
    FROM (
      SELECT t, k0, max(e_v1) AS e_v1, max(s_v1) AS s_v1, sum(is_expected) AS n_expected, sum(is_stored) AS n_stored
      FROM (
        SELECT t, k0, v1 AS e_v1, NULL AS s_v1, 1 AS is_expected, 0 AS is_stored
        FROM (
          SELECT CAST(k0 AS LARGEINT) AS k0, CAST(t AS DATETIME(6)) AS t, v1 AS v1
          FROM (
            SELECT `e`.`id` AS k0,
              `e`.`ts` AS t,
              `e`.`k` AS v1
            FROM `dw`.`e`
            WHERE `e`.`ts` >= CAST('2025-03-10 09:57:00' AS DATETIME) AND `e`.`ts` < CAST('2025-03-10 10:03:00' AS DATETIME)
          ) computed
        ) expected_rows
        UNION ALL
        SELECT t, k0, NULL AS e_v1, v1 AS s_v1, 0 AS is_expected, 1 AS is_stored
        FROM (
          SELECT `id` AS k0, `ts` AS t, `k` AS v1
          FROM `dw`.`c`
          WHERE `ts` >= CAST('2025-03-10 09:57:00' AS DATETIME) AND `ts` < CAST('2025-03-10 10:03:00' AS DATETIME)
        ) stored_rows
      ) both_sides
      GROUP BY t, k0
    ) by_key
  ) paired
  GROUP BY 1
) by_bucket
GROUP BY 1;

SELECT DISTINCT (milliseconds_diff(kept.`ts`, CAST('0001-01-01 00:00:00' AS DATETIME)) - 62135596800000) AS found FROM `dw`.`c` kept
JOIN (
  SELECT CAST(k0 AS LARGEINT) AS k0, CAST(t AS DATETIME(6)) AS t, v1 AS v1
  FROM (
    SELECT `e`.`id` AS k0,
      `e`.`ts` AS t,
      `e`.`k` AS v1
    FROM `dw`.`e`
    WHERE `e`.`ts` >= CAST('2025-03-10 09:57:00' AS DATETIME) AND `e`.`ts` < CAST('2025-03-10 10:03:00' AS DATETIME)
  ) computed
) given ON kept.`id` <=> given.k0
WHERE NOT (kept.`ts` >= CAST('2025-03-10 09:57:00' AS DATETIME) AND kept.`ts` < CAST('2025-03-10 10:03:00' AS DATETIME)) LIMIT 5001;

EXPLAIN ANALYZED PLAN SELECT 1 FROM `dw`.`c`;

INSERT INTO `dw`.`c` WITH LABEL tidemark_c_879923da_0wner_0_0 (`id`, `ts`, `k`, `tidemark_epoch`, `__DORIS_DELETE_SIGN__`)
SELECT /*+ SET_VAR(disable_streaming_preaggregations = true) */ k0 AS c0, coalesce(e_t, s_t) AS c1, e_v1 AS c2, CASE WHEN is_unfit = 0 THEN 1800000000000 END AS c3, CASE WHEN is_unfit = 0 THEN 1 - in_expected END AS c4
FROM (
  SELECT *, CASE WHEN n_expected > 1
    OR n_stored > 1
    OR k0 NOT BETWEEN -9223372036854775808 AND 9223372036854775807
    OR (n_expected > 0 AND e_t IS NULL)
    OR length(e_v1) > 64 THEN 1 ELSE 0 END AS is_unfit
  FROM (
    SELECT *, least(n_expected, 1) AS in_expected, least(n_stored, 1) AS in_stored,
      CASE WHEN n_expected <> 1
        OR n_stored <> 1
        OR NOT (e_t <=> s_t)
        OR NOT (e_v1 <=> s_v1) THEN 1 ELSE 0 END AS differs
    FROM (
      SELECT k0, max(e_t) AS e_t, max(s_t) AS s_t, max(e_v1) AS e_v1, max(s_v1) AS s_v1, sum(is_expected) AS n_expected, sum(is_stored) AS n_stored
      FROM (
        SELECT k0, t AS e_t, NULL AS s_t, v1 AS e_v1, NULL AS s_v1, 1 AS is_expected, 0 AS is_stored
        FROM (
          SELECT CAST(k0 AS LARGEINT) AS k0, CAST(t AS DATETIME(6)) AS t, v1 AS v1
          FROM (
            SELECT `e`.`id` AS k0,
              `e`.`ts` AS t,
              `e`.`k` AS v1
            FROM `dw`.`e`
            WHERE `e`.`ts` >= CAST('2025-03-10 09:57:00' AS DATETIME) AND `e`.`ts` < CAST('2025-03-10 10:03:00' AS DATETIME)
          ) computed
        ) expected_rows
        UNION ALL
        SELECT k0, NULL AS e_t, t AS s_t, NULL AS e_v1, v1 AS s_v1, 0 AS is_expected, 1 AS is_stored
        FROM (
          SELECT `id` AS k0, `ts` AS t, `k` AS v1
          FROM `dw`.`c`
          WHERE `ts` >= CAST('2025-03-10 09:57:00' AS DATETIME) AND `ts` < CAST('2025-03-10 10:03:00' AS DATETIME)
        ) stored_rows
      ) both_sides
      GROUP BY k0
    ) by_key
  ) paired
  WHERE differs = 1
) checked
WHERE (SELECT count(*) FROM `tidemark`.`jobs` WHERE shard = 26 AND job_name = 'c' AND part = 'holder' AND owner_id = '0wner' AND expires_s > 0) = 1;

SELECT 0 AS probe, (milliseconds_diff(t, CAST('0001-01-01 00:00:00' AS DATETIME)) - 62135596800000) AS found FROM (SELECT `ts` AS t FROM `dw`.`c` WHERE `ts` >= CAST('1000-01-01 00:00:00' AS DATETIME) AND `ts` < CAST('2025-03-10 10:03:00' AS DATETIME) ORDER BY `ts` DESC LIMIT 1) edge_0;
