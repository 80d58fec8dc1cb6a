DESC `dw`.`c`;

SHOW CREATE TABLE `dw`.`c`;

SELECT 1 AS found FROM `dw`.`c` LIMIT 1;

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

SHOW PARTITIONS FROM `dw`.`c`;

EXPLAIN ANALYZED PLAN SELECT 1 FROM `dw`.`c`;

INSERT INTO `dw`.`c` WITH LABEL tidemark_c_879923da_0wner_0_0 (`ts`, `id`, `k`)
SELECT /*+ SET_VAR(disable_streaming_preaggregations = true) */ t, v1, v2
FROM (
  SELECT t, v1, v2, is_expected,
    row_number() OVER (PARTITION BY t, v1, v2, is_expected ORDER BY is_expected) AS copy_number,
    sum(is_expected) OVER (PARTITION BY t, v1, v2) AS n_expected,
    sum(1 - is_expected) OVER (PARTITION BY t, v1, v2) AS n_stored
  FROM (
    SELECT t, v1, v2, 1 AS is_expected
    FROM (
      SELECT CAST(t AS DATETIME(6)) AS t, CAST(v1 AS LARGEINT) AS v1, v2 AS v2
      FROM (
        SELECT `e`.`ts` AS t,
          `e`.`id` AS v1,
          `e`.`k` AS v2
        FROM `dw`.`e`
        WHERE `e`.`ts` >= CAST('2025-03-10 10:00:00' AS DATETIME) AND `e`.`ts` < CAST('2025-03-10 10:02:00' AS DATETIME)
      ) computed
    ) expected_rows
    UNION ALL
    SELECT `ts` AS t, `id` AS v1, `k` AS v2, 0 AS is_expected
    FROM `dw`.`c`
    WHERE `ts` >= CAST('2025-03-10 10:00:00' AS DATETIME) AND `ts` < CAST('2025-03-10 10:02:00' AS DATETIME)
  ) both_sides
) new_rows
WHERE is_expected = 1 AND copy_number > n_stored AND (SELECT count(*) FROM `tidemark`.`jobs` WHERE shard = 26 AND job_name = 'c' AND part = 'holder' AND owner_id = '0wner' AND expires_s > 0) = 1;

SELECT 0 AS probe, (milliseconds_diff(t, CAST('0001-01-01 00:00:00' AS DATETIME)) - 62135596800000) AS found FROM (SELECT `ts` AS t FROM `dw`.`c` WHERE `ts` >= CAST('1000-01-01 00:00:00' AS DATETIME) AND `ts` < CAST('2025-03-10 10:03:00' AS DATETIME) ORDER BY `ts` DESC LIMIT 1) edge_0;

INSERT INTO `dw`.`c` WITH LABEL tidemark_c_879923da_0wner_0_0 (`ts`, `id`, `k`)
SELECT /*+ SET_VAR(disable_streaming_preaggregations = true) */ t, v1, v2
FROM (
  SELECT CAST(t AS DATETIME(6)) AS t, CAST(v1 AS LARGEINT) AS v1, v2 AS v2
  FROM (
    SELECT `e`.`ts` AS t,
      `e`.`id` AS v1,
      `e`.`k` AS v2
    FROM `dw`.`e`
    WHERE `e`.`ts` >= CAST('2025-03-09 10:00:00' AS DATETIME) AND `e`.`ts` < CAST('2025-03-09 10:01:00' AS DATETIME)
  ) computed
) new_rows
WHERE (SELECT count(*) FROM `tidemark`.`jobs` WHERE shard = 26 AND job_name = 'c' AND part = 'holder' AND owner_id = '0wner' AND expires_s > 0) = 1;

SELECT count(*) AS n FROM `dw`.`c` PARTITION (`p20250310000000`)
WHERE CASE WHEN `ts` >= CAST('2025-03-10 10:00:00' AS DATETIME) AND `ts` < CAST('2025-03-10 10:01:00' AS DATETIME) THEN 1 ELSE 0 END = 0;

INSERT OVERWRITE TABLE `dw`.`c` PARTITION (`p20250310000000`) WITH LABEL tidemark_c_879923da_0wner_1_0 (`ts`, `id`, `k`)
SELECT /*+ SET_VAR(disable_streaming_preaggregations = true) */ * FROM (
  SELECT t, v1, v2
  FROM (
    SELECT t, v1, v2, is_expected,
      row_number() OVER (PARTITION BY t, v1, v2, is_expected ORDER BY is_expected) AS copy_number,
      sum(is_expected) OVER (PARTITION BY t, v1, v2) AS n_expected,
      sum(1 - is_expected) OVER (PARTITION BY t, v1, v2) AS n_stored
    FROM (
      SELECT t, v1, v2, 1 AS is_expected
      FROM (
        SELECT CAST(t AS DATETIME(6)) AS t, CAST(v1 AS LARGEINT) AS v1, v2 AS v2
        FROM (
          SELECT `e`.`ts` AS t,
            `e`.`id` AS v1,
            `e`.`k` AS v2
          FROM `dw`.`e`
          WHERE `e`.`ts` >= CAST('2025-03-10 10:00:00' AS DATETIME) AND `e`.`ts` < CAST('2025-03-10 10:01:00' AS DATETIME)
        ) computed
      ) expected_rows
      UNION ALL
      SELECT `ts` AS t, `id` AS v1, `k` AS v2, 0 AS is_expected
      FROM `dw`.`c`
      WHERE `ts` >= CAST('2025-03-10 10:00:00' AS DATETIME) AND `ts` < CAST('2025-03-10 10:01:00' AS DATETIME)
    ) both_sides
  ) copies
  WHERE is_expected = 0 AND copy_number <= n_expected OR is_expected = 1 AND copy_number > n_stored
  UNION ALL
  SELECT `ts`, `id`, `k` FROM `dw`.`c` PARTITION (`p20250310000000`)
  WHERE CASE WHEN `ts` >= CAST('2025-03-10 10:00:00' AS DATETIME) AND `ts` < CAST('2025-03-10 10:01:00' AS DATETIME) THEN 1 ELSE 0 END = 0
  UNION ALL
  SELECT NULL AS c0, NULL AS c1, NULL AS c2 FROM numbers("number" = "1") one_row
  WHERE one_row.number < (SELECT n FROM (
    SELECT number AS n FROM numbers("number" = "1") UNION ALL SELECT number AS n FROM numbers("number" = "1") WHERE NOT ((SELECT count(*) FROM `tidemark`.`jobs` WHERE shard = 26 AND job_name = 'c' AND part = 'holder' AND owner_id = '0wner' AND expires_s > 0) = 1)
  ) one_if_held)
) new_rows;
