DESC `dw`.`c`;

CREATE TABLE IF NOT EXISTS `dw`.`c` (
  `ts` DATETIME(6) NOT NULL,
  `tidemark_row` BIGINT NOT NULL,
  `id` BIGINT NULL,
  `k` VARCHAR(64) NULL,
  `tidemark_epoch` BIGINT NOT NULL
)
UNIQUE KEY (`ts`, `tidemark_row`)
AUTO PARTITION BY RANGE (date_trunc(`ts`, 'month')) ()
DISTRIBUTED BY HASH (`ts`, `tidemark_row`) BUCKETS 4
PROPERTIES ("enable_unique_key_merge_on_write" = "true", "function_column.sequence_col" = "tidemark_epoch", "replication_allocation" = "tag.location.default: 3");

SELECT * FROM (
SELECT 0 AS probe, (milliseconds_diff(t, CAST('0001-01-01 00:00:00' AS DATETIME)) - 62135596800000) AS found FROM (SELECT `ts` AS t FROM `dw`.`c` WHERE `ts` >= CAST('1000-01-01 00:00:00' AS DATETIME) AND `ts` < CAST('2025-03-10 10:03:00' AS DATETIME) ORDER BY `ts` DESC LIMIT 1) edge_0
) probes
LEFT JOIN (SELECT `ts` AS type_0_0, `id` AS type_0_1, `k` AS type_0_2 FROM `dw`.`e` LIMIT 0) types_0 ON TRUE;

SELECT 0 AS probe, (milliseconds_diff(t, CAST('0001-01-01 00:00:00' AS DATETIME)) - 62135596800000) AS found FROM (SELECT `ts` AS t FROM `dw`.`c` WHERE `ts` >= CAST('1000-01-01 00:00:00' AS DATETIME) AND `ts` < CAST('2025-03-10 10:03:00' AS DATETIME) ORDER BY `ts` LIMIT 1) edge_0;

SELECT * FROM (
SELECT 0 AS probe, (milliseconds_diff(t, CAST('0001-01-01 00:00:00' AS DATETIME)) - 62135596800000) AS found FROM (SELECT `ts` AS t FROM `dw`.`c` WHERE `ts` >= CAST('1000-01-01 00:00:00' AS DATETIME) AND `ts` < CAST('2025-03-10 10:03:00' AS DATETIME) ORDER BY `ts` DESC LIMIT 1) edge_0
UNION ALL
SELECT 1 AS probe, (milliseconds_diff(t, CAST('0001-01-01 00:00:00' AS DATETIME)) - 62135596800000) AS found FROM (SELECT `ts` AS t FROM `dw`.`e` WHERE `ts` >= CAST('1000-01-01 00:00:00' AS DATETIME) AND `ts` < CAST('2025-03-09 10:01:00' AS DATETIME) ORDER BY `ts` LIMIT 1) edge_1
) probes
LEFT JOIN (SELECT `ts` AS type_0_0, `id` AS type_0_1, `k` AS type_0_2 FROM `dw`.`e` LIMIT 0) types_0 ON TRUE;

SELECT CASE WHEN n_differing > 0 THEN bucket_at END AS found, sum(n_keys) AS n_keys,
  sum(n_missing) AS n_missing, sum(n_extra) AS n_extra, sum(n_differing) AS n_differing
FROM (
  SELECT (milliseconds_diff(date_trunc(t, 'minute'), CAST('0001-01-01 00:00:00' AS DATETIME)) - 62135596800000) AS bucket_at, sum(greatest(n_expected, n_stored)) AS n_keys, sum(greatest(n_expected - n_stored, 0)) AS n_missing,
    sum(greatest(n_stored - n_expected, 0)) AS n_extra, sum(abs(n_expected - n_stored)) AS n_differing
  FROM (
    SELECT t, v1, v2, sum(is_expected) AS n_expected, sum(1 - is_expected) AS n_stored
    FROM (
      SELECT t AS t, v1 AS v1, v2 AS v2, 1 AS is_expected
      FROM (
        SELECT CAST(t AS DATETIME(6)) AS t, CAST(v1 AS LARGEINT) AS v1, v2 AS v2
        FROM (
          SELECT `e`.`ts` AS t,
            `e`.`id` AS v1,
            `e`.`k` AS v2
          FROM `dw`.`e`
          WHERE `e`.`ts` >= CAST('2025-03-10 09:57:00' AS DATETIME) AND `e`.`ts` < CAST('2025-03-10 10:03:00' AS DATETIME)
        ) computed
      ) expected_rows
      UNION ALL
      SELECT t AS t, v1 AS v1, v2 AS v2, 0 AS is_expected
      FROM (
        SELECT `ts` AS t, `id` AS v1, `k` AS v2
        FROM `dw`.`c`
        WHERE `ts` >= CAST('2025-03-10 09:57:00' AS DATETIME) AND `ts` < CAST('2025-03-10 10:03:00' AS DATETIME)
      ) stored_rows
    ) both_sides
    GROUP BY t, v1, v2
  ) paired
  GROUP BY 1
) by_bucket
GROUP BY 1;

EXPLAIN ANALYZED PLAN SELECT 1 FROM `dw`.`c`;

INSERT INTO `dw`.`c` WITH LABEL tidemark_c_879923da_0wner_0_0 (`ts`, `id`, `k`, `tidemark_row`, `tidemark_epoch`, `__DORIS_DELETE_SIGN__`)
SELECT /*+ SET_VAR(disable_streaming_preaggregations = true) */ t, v1, v2, CASE WHEN is_expected = 1 THEN highest + row_number() OVER (PARTITION BY t) ELSE stored_number END AS new_number, 1800000000000 AS new_epoch, 1 - is_expected AS is_deleted
FROM (
  SELECT t, v1, v2, stored_number, is_expected,
    row_number() OVER (PARTITION BY t, v1, v2, is_expected ORDER BY is_expected) AS copy_number,
    sum(is_expected) OVER (PARTITION BY t, v1, v2) AS n_expected,
    sum(1 - is_expected) OVER (PARTITION BY t, v1, v2) AS n_stored,
    max(stored_number) OVER (PARTITION BY t) AS highest
  FROM (
    SELECT t, v1, v2, 0 AS stored_number, 1 AS is_expected
    FROM (
      SELECT CAST(t AS DATETIME(6)) AS t, CAST(v1 AS LARGEINT) AS v1, v2 AS v2
      FROM (
        SELECT `e`.`ts` AS t,
          `e`.`id` AS v1,
          `e`.`k` AS v2
        FROM `dw`.`e`
        WHERE `e`.`ts` >= CAST('2025-03-10 09:57:00' AS DATETIME) AND `e`.`ts` < CAST('2025-03-10 10:03:00' AS DATETIME)
      ) computed
    ) expected_rows
    UNION ALL
    SELECT `ts` AS t, `id` AS v1, `k` AS v2, `tidemark_row` AS stored_number, 0 AS is_expected
    FROM `dw`.`c`
    WHERE `ts` >= CAST('2025-03-10 09:57:00' AS DATETIME) AND `ts` < CAST('2025-03-10 10:03:00' AS DATETIME)
  ) both_sides
) copies
WHERE (is_expected = 1 AND copy_number > n_stored OR is_expected = 0 AND copy_number > n_expected) AND (SELECT count(*) FROM `tidemark`.`jobs` WHERE shard = 26 AND job_name = 'c' AND part = 'holder' AND owner_id = '0wner' AND expires_s > 0) = 1;

SELECT 0 AS probe, (milliseconds_diff(t, CAST('0001-01-01 00:00:00' AS DATETIME)) - 62135596800000) AS found FROM (SELECT `ts` AS t FROM `dw`.`c` WHERE `ts` >= CAST('1000-01-01 00:00:00' AS DATETIME) AND `ts` < CAST('2025-03-10 10:03:00' AS DATETIME) ORDER BY `ts` DESC LIMIT 1) edge_0;

SHOW PARTITIONS FROM `dw`.`c`;

INSERT INTO `dw`.`c` WITH LABEL tidemark_c_879923da_0wner_0_0 (`ts`, `id`, `k`, `tidemark_row`, `tidemark_epoch`, `__DORIS_DELETE_SIGN__`)
SELECT /*+ SET_VAR(disable_streaming_preaggregations = true) */ t, v1, v2, row_number() OVER (PARTITION BY t) AS new_number, 1800000000000 AS new_epoch, 0 AS is_deleted
FROM (
  SELECT CAST(t AS DATETIME(6)) AS t, CAST(v1 AS LARGEINT) AS v1, v2 AS v2
  FROM (
    SELECT `e`.`ts` AS t,
      `e`.`id` AS v1,
      `e`.`k` AS v2
    FROM `dw`.`e`
    WHERE `e`.`ts` >= CAST('2025-03-09 10:00:00' AS DATETIME) AND `e`.`ts` < CAST('2025-03-09 10:01:00' AS DATETIME)
  ) computed
) copies
WHERE (SELECT count(*) FROM `tidemark`.`jobs` WHERE shard = 26 AND job_name = 'c' AND part = 'holder' AND owner_id = '0wner' AND expires_s > 0) = 1;
