DESC `dw`.`c`;

CREATE TABLE IF NOT EXISTS `dw`.`c` (
  `ts` DATETIME(6) NOT NULL,
  `tidemark_row` BIGINT NOT NULL,
  `id` DECIMAL(38, 0) NULL,
  `k` STRING NULL,
  `tidemark_epoch` BIGINT NOT NULL
)
UNIQUE KEY (`ts`, `tidemark_row`)
AUTO PARTITION BY RANGE (date_trunc(`ts`, 'month')) ()
DISTRIBUTED BY HASH (`ts`, `tidemark_row`) BUCKETS 4
PROPERTIES ("enable_unique_key_merge_on_write" = "true", "function_column.sequence_col" = "tidemark_epoch", "replication_allocation" = "tag.location.default: 3");

SELECT 0 AS probe, (milliseconds_diff(t, CAST('0001-01-01 00:00:00' AS DATETIME)) - 62135596800000) AS found FROM (SELECT `ts` AS t FROM `dw`.`c` WHERE `ts` >= CAST('1000-01-01 00:00:00' AS DATETIME) AND `ts` < CAST('2025-03-10 10:01:00' AS DATETIME) ORDER BY `ts` DESC LIMIT 1) edge_0;

SELECT 0 AS probe, (milliseconds_diff(t, CAST('0001-01-01 00:00:00' AS DATETIME)) - 62135596800000) AS found FROM (SELECT `ts` AS t FROM `dw`.`c` WHERE `ts` >= CAST('1000-01-01 00:00:00' AS DATETIME) AND `ts` < CAST('2025-03-10 10:01:00' AS DATETIME) ORDER BY `ts` LIMIT 1) edge_0;

CREATE TABLE IF NOT EXISTS `tidemark`.`scratch_1800000000_t0ken_source` (
  `t` DATETIME(6) NULL,
  `v1` DECIMAL(38, 0) NULL,
  `v2` STRING NULL
)
DISTRIBUTED BY RANDOM BUCKETS 4
PROPERTIES ("enable_duplicate_without_keys_by_default" = "true");

INSERT INTO `tidemark`.`scratch_1800000000_t0ken_source` WITH LABEL scratch_1800000000_t0ken_source_0 (t, v1, v2)
VALUES ('2025-03-10 10:00:10.000001', '99999999999999999999999999999999999999', 'a\t\\😀'), ('2025-03-10 10:00:20', '2', NULL), ('2025-03-10 10:00:20', '2', NULL), ('2025-03-10 10:00:30', '3', '');

INSERT INTO `tidemark`.`scratch_1800000000_t0ken_source` WITH LABEL scratch_1800000000_t0ken_source_0
SELECT /*+ SET_VAR(disable_streaming_preaggregations = true) */ no_rows.* FROM numbers("number" = "1") one_row
LEFT JOIN (SELECT * FROM `tidemark`.`scratch_1800000000_t0ken_source` LIMIT 0) no_rows ON TRUE WHERE one_row.number < 0;

SELECT count(*) AS n FROM `tidemark`.`scratch_1800000000_t0ken_source`;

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
        SELECT CAST(t AS DATETIME(6)) AS t, CAST(v1 AS DECIMAL(38, 0)) AS v1, v2 AS v2
        FROM (
          SELECT t AS t, v1 AS v1, v2 AS v2 FROM `tidemark`.`scratch_1800000000_t0ken_source` WHERE t >= CAST('2025-03-10 09:55:00' AS DATETIME) AND t < CAST('2025-03-10 10:02:00' AS DATETIME)
        ) computed
      ) expected_rows
      UNION ALL
      SELECT t AS t, v1 AS v1, v2 AS v2, 0 AS is_expected
      FROM (
        SELECT `ts` AS t, `id` AS v1, `k` AS v2
        FROM `dw`.`c`
        WHERE `ts` >= CAST('2025-03-10 09:55:00' AS DATETIME) AND `ts` < CAST('2025-03-10 10:02:00' AS DATETIME)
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
      SELECT CAST(t AS DATETIME(6)) AS t, CAST(v1 AS DECIMAL(38, 0)) AS v1, v2 AS v2
      FROM (
        SELECT t AS t, v1 AS v1, v2 AS v2 FROM `tidemark`.`scratch_1800000000_t0ken_source` WHERE t >= CAST('2025-03-10 09:55:00' AS DATETIME) AND t < CAST('2025-03-10 10:02:00' AS DATETIME)
      ) computed
    ) expected_rows
    UNION ALL
    SELECT `ts` AS t, `id` AS v1, `k` AS v2, `tidemark_row` AS stored_number, 0 AS is_expected
    FROM `dw`.`c`
    WHERE `ts` >= CAST('2025-03-10 09:55:00' AS DATETIME) AND `ts` < CAST('2025-03-10 10:02:00' AS DATETIME)
  ) both_sides
) copies
WHERE (is_expected = 1 AND copy_number > n_stored OR is_expected = 0 AND copy_number > n_expected) AND (SELECT count(*) FROM `tidemark`.`jobs` WHERE shard = 26 AND job_name = 'c' AND part = 'holder' AND owner_id = '0wner' AND expires_s > 0) = 1;

DROP TABLE IF EXISTS `tidemark`.`scratch_1800000000_t0ken_source` FORCE;
