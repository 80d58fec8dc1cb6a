CREATE TABLE IF NOT EXISTS `dw`.`totals` (
  `ms` DATETIME NOT NULL,
  `k` VARCHAR(65533) NULL,
  `n` BIGINT NULL,
  `tidemark_epoch` BIGINT NOT NULL
)
UNIQUE KEY (`ms`, `k`)
AUTO PARTITION BY RANGE (date_trunc(`ms`, 'month')) ()
DISTRIBUTED BY HASH (`ms`, `k`) BUCKETS 4
PROPERTIES ("enable_unique_key_merge_on_write" = "true", "function_column.sequence_col" = "tidemark_epoch", "replication_allocation" = "tag.location.default: 3");

CREATE TABLE IF NOT EXISTS `dw`.`days` (
  `ms` DATE NOT NULL,
  `k` VARCHAR(65533) NULL,
  `n` BIGINT NULL,
  `tidemark_epoch` BIGINT NOT NULL
)
UNIQUE KEY (`ms`, `k`)
AUTO PARTITION BY RANGE (date_trunc(`ms`, 'year')) ()
DISTRIBUTED BY HASH (`ms`, `k`) BUCKETS 4
PROPERTIES ("enable_unique_key_merge_on_write" = "true", "function_column.sequence_col" = "tidemark_epoch", "replication_allocation" = "tag.location.default: 3");

CREATE TABLE IF NOT EXISTS `dw`.`months` (
  `ms` DATETIME NOT NULL,
  `k` VARCHAR(65533) NULL,
  `n` BIGINT NULL,
  `tidemark_epoch` BIGINT NOT NULL
)
UNIQUE KEY (`ms`, `k`)
DISTRIBUTED BY HASH (`ms`, `k`) BUCKETS 4
PROPERTIES ("enable_unique_key_merge_on_write" = "true", "function_column.sequence_col" = "tidemark_epoch");

CREATE TABLE IF NOT EXISTS `dw`.`ever` (
  `k` VARCHAR(65533) NULL,
  `n` BIGINT NULL,
  `tidemark_epoch` BIGINT NOT NULL
)
UNIQUE KEY (`k`)
DISTRIBUTED BY HASH (`k`) BUCKETS 4
PROPERTIES ("enable_unique_key_merge_on_write" = "true", "function_column.sequence_col" = "tidemark_epoch");

INSERT INTO `dw`.`totals` WITH LABEL tidemark_totals_60413394_0wner_0_0 (`ms`, `k`, `n`, `tidemark_epoch`, `__DORIS_DELETE_SIGN__`)
SELECT /*+ SET_VAR(disable_streaming_preaggregations = true) */ t AS c0, k0 AS c1, e_v0 AS c2, CASE WHEN is_unfit = 0 THEN 1800000000000 END AS c3, CASE WHEN is_unfit = 0 THEN 1 - in_expected END AS c4
FROM (
  SELECT *, CASE WHEN n_expected > 1
    OR n_stored > 1
    OR length(k0) > 65533
    OR e_v0 NOT BETWEEN -9223372036854775808 AND 9223372036854775807 THEN 1 ELSE 0 END AS is_unfit
  FROM (
    SELECT *, least(n_expected, 1) AS in_expected, least(n_stored, 1) AS in_stored,
      CASE WHEN n_expected <> 1
        OR n_stored <> 1
        OR NOT (e_v0 <=> s_v0) THEN 1 ELSE 0 END AS differs
    FROM (
      SELECT t, k0, max(e_v0) AS e_v0, max(s_v0) AS s_v0, sum(is_expected) AS n_expected, sum(is_stored) AS n_stored
      FROM (
        SELECT t, k0, v0 AS e_v0, NULL AS s_v0, 1 AS is_expected, 0 AS is_stored
        FROM (
          SELECT CAST(t AS DATETIME) AS t, k0 AS k0, CAST(v0 AS LARGEINT) AS v0
          FROM (
            SELECT minutes_add(CAST('2025-03-08 12:00:00' AS DATETIME), CAST(((CAST(`events`.`ms` AS BIGINT) - 1800000000000) DIV 900000) * 15 AS INT)) AS t,
              `events`.`k` AS k0,
              count(*) AS v0
            FROM `dw`.`events`
            WHERE `events`.`ms` >= 1800000000000 AND `events`.`ms` < 1800000000000
            GROUP BY 1, 2
            HAVING count(*) > 0
          ) computed
        ) expected_rows
        UNION ALL
        SELECT t, k0, NULL AS e_v0, v0 AS s_v0, 0 AS is_expected, 1 AS is_stored
        FROM (
          SELECT `ms` AS t, `k` AS k0, `n` AS v0
          FROM `dw`.`totals`
          WHERE `ms` >= CAST('2025-03-08 12:00:00' AS DATETIME) AND `ms` < CAST('2025-03-10 12:00:00' AS DATETIME)
        ) stored_rows
      ) both_sides
      GROUP BY t, k0
    ) by_key
  ) paired
  WHERE differs = 1
) checked
WHERE (SELECT count(*) FROM `tidemark`.`jobs` WHERE shard = 20 AND job_name = 'totals' AND part = 'holder' AND owner_id = '0wner' AND expires_s > 0) = 1;

INSERT INTO `dw`.`days` WITH LABEL tidemark_totals_60413394_0wner_0_1 (`ms`, `k`, `n`, `tidemark_epoch`, `__DORIS_DELETE_SIGN__`)
SELECT /*+ SET_VAR(disable_streaming_preaggregations = true) */ t AS c0, k0 AS c1, e_v0 AS c2, CASE WHEN is_unfit = 0 THEN 1800000000000 END AS c3, CASE WHEN is_unfit = 0 THEN 1 - in_expected END AS c4
FROM (
  SELECT *, CASE WHEN n_expected > 1
    OR n_stored > 1
    OR length(k0) > 65533
    OR e_v0 NOT BETWEEN -9223372036854775808 AND 9223372036854775807 THEN 1 ELSE 0 END AS is_unfit
  FROM (
    SELECT *, least(n_expected, 1) AS in_expected, least(n_stored, 1) AS in_stored,
      CASE WHEN n_expected <> 1
        OR n_stored <> 1
        OR NOT (e_v0 <=> s_v0) THEN 1 ELSE 0 END AS differs
    FROM (
      SELECT t, k0, max(e_v0) AS e_v0, max(s_v0) AS s_v0, sum(is_expected) AS n_expected, sum(is_stored) AS n_stored
      FROM (
        SELECT t, k0, v0 AS e_v0, NULL AS s_v0, 1 AS is_expected, 0 AS is_stored
        FROM (
          SELECT CAST(t AS DATE) AS t, k0 AS k0, CAST(v0 AS LARGEINT) AS v0
          FROM (
            SELECT CASE WHEN finer.`ms` < CAST('2025-03-09 05:00:00' AS DATETIME) THEN CAST(days_add(CAST('2025-03-08 00:00:00' AS DATETIME), CAST((seconds_diff(finer.`ms`, CAST('2025-03-08 05:00:00' AS DATETIME)) DIV 86400) * 1 AS INT)) AS DATE) ELSE CASE WHEN finer.`ms` < CAST('2025-03-10 04:00:00' AS DATETIME) THEN CAST('2025-03-09' AS DATE) ELSE CAST(days_add(CAST('2025-03-10 00:00:00' AS DATETIME), CAST((seconds_diff(finer.`ms`, CAST('2025-03-10 04:00:00' AS DATETIME)) DIV 86400) * 1 AS INT)) AS DATE) END END AS t,
              finer.`k` AS k0,
              coalesce(sum(finer.`n`), 0) AS v0
            FROM `dw`.`totals` finer
            WHERE finer.`ms` >= CAST('2025-03-08 05:00:00' AS DATETIME) AND finer.`ms` < CAST('2025-03-11 04:00:00' AS DATETIME)
            GROUP BY 1, 2
            HAVING count(*) > 0
          ) computed
        ) expected_rows
        UNION ALL
        SELECT t, k0, NULL AS e_v0, v0 AS s_v0, 0 AS is_expected, 1 AS is_stored
        FROM (
          SELECT `ms` AS t, `k` AS k0, `n` AS v0
          FROM `dw`.`days`
          WHERE `ms` >= CAST('2025-03-08' AS DATE) AND `ms` < CAST('2025-03-11' AS DATE)
        ) stored_rows
      ) both_sides
      GROUP BY t, k0
    ) by_key
  ) paired
  WHERE differs = 1
) checked
WHERE (SELECT count(*) FROM `tidemark`.`jobs` WHERE shard = 20 AND job_name = 'totals' AND part = 'holder' AND owner_id = '0wner' AND expires_s > 0) = 1;

INSERT INTO `dw`.`months` WITH LABEL tidemark_totals_60413394_0wner_0_2 (`ms`, `k`, `n`, `tidemark_epoch`, `__DORIS_DELETE_SIGN__`)
SELECT /*+ SET_VAR(disable_streaming_preaggregations = true) */ t AS c0, k0 AS c1, e_v0 AS c2, CASE WHEN is_unfit = 0 THEN 1800000000000 END AS c3, CASE WHEN is_unfit = 0 THEN 1 - in_expected END AS c4
FROM (
  SELECT *, CASE WHEN n_expected > 1
    OR n_stored > 1
    OR length(k0) > 65533
    OR e_v0 NOT BETWEEN -9223372036854775808 AND 9223372036854775807 THEN 1 ELSE 0 END AS is_unfit
  FROM (
    SELECT *, least(n_expected, 1) AS in_expected, least(n_stored, 1) AS in_stored,
      CASE WHEN n_expected <> 1
        OR n_stored <> 1
        OR NOT (e_v0 <=> s_v0) THEN 1 ELSE 0 END AS differs
    FROM (
      SELECT t, k0, max(e_v0) AS e_v0, max(s_v0) AS s_v0, sum(is_expected) AS n_expected, sum(is_stored) AS n_stored
      FROM (
        SELECT t, k0, v0 AS e_v0, NULL AS s_v0, 1 AS is_expected, 0 AS is_stored
        FROM (
          SELECT CAST(t AS DATETIME) AS t, k0 AS k0, CAST(v0 AS LARGEINT) AS v0
          FROM (
            SELECT CAST('2025-03-01 05:00:00' AS DATETIME) AS t,
              finer.`k` AS k0,
              coalesce(sum(finer.`n`), 0) AS v0
            FROM `dw`.`days` finer
            WHERE finer.`ms` >= CAST('2025-03-01' AS DATE) AND finer.`ms` < CAST('2025-04-01' AS DATE)
            GROUP BY 1, 2
            HAVING count(*) > 0
          ) computed
        ) expected_rows
        UNION ALL
        SELECT t, k0, NULL AS e_v0, v0 AS s_v0, 0 AS is_expected, 1 AS is_stored
        FROM (
          SELECT `ms` AS t, `k` AS k0, `n` AS v0
          FROM `dw`.`months`
          WHERE `ms` >= CAST('2025-03-01 05:00:00' AS DATETIME) AND `ms` < CAST('2025-04-01 04:00:00' AS DATETIME)
        ) stored_rows
      ) both_sides
      GROUP BY t, k0
    ) by_key
  ) paired
  WHERE differs = 1
) checked
WHERE (SELECT count(*) FROM `tidemark`.`jobs` WHERE shard = 20 AND job_name = 'totals' AND part = 'holder' AND owner_id = '0wner' AND expires_s > 0) = 1;

INSERT INTO `dw`.`ever` WITH LABEL tidemark_totals_60413394_0wner_0_3 (`k`, `n`, `tidemark_epoch`, `__DORIS_DELETE_SIGN__`)
SELECT /*+ SET_VAR(disable_streaming_preaggregations = true) */ k0 AS c0, e_v0 AS c1, CASE WHEN is_unfit = 0 THEN 1800000000000 END AS c2, CASE WHEN is_unfit = 0 THEN 1 - in_expected END AS c3
FROM (
  SELECT *, CASE WHEN n_expected > 1
    OR n_stored > 1
    OR length(k0) > 65533
    OR e_v0 NOT BETWEEN -9223372036854775808 AND 9223372036854775807 THEN 1 ELSE 0 END AS is_unfit
  FROM (
    SELECT *, least(n_expected, 1) AS in_expected, least(n_stored, 1) AS in_stored,
      CASE WHEN n_expected <> 1
        OR n_stored <> 1
        OR NOT (e_v0 <=> s_v0) THEN 1 ELSE 0 END AS differs
    FROM (
      SELECT k0, max(e_v0) AS e_v0, max(s_v0) AS s_v0, sum(is_expected) AS n_expected, sum(is_stored) AS n_stored
      FROM (
        SELECT k0, v0 AS e_v0, NULL AS s_v0, 1 AS is_expected, 0 AS is_stored
        FROM (
          SELECT k0 AS k0, CAST(v0 AS LARGEINT) AS v0
          FROM (
            SELECT finer.`k` AS k0,
              coalesce(sum(finer.`n`), 0) AS v0
            FROM `dw`.`months` finer
            WHERE finer.`ms` >= CAST('1000-01-01 00:00:00' AS DATETIME) AND finer.`ms` < CAST('9998-01-01 00:00:00' AS DATETIME)
            GROUP BY 1
            HAVING count(*) > 0
          ) computed
        ) expected_rows
        UNION ALL
        SELECT k0, NULL AS e_v0, v0 AS s_v0, 0 AS is_expected, 1 AS is_stored
        FROM (
          SELECT `k` AS k0, `n` AS v0
          FROM `dw`.`ever`
        ) stored_rows
      ) both_sides
      GROUP BY k0
    ) by_key
  ) paired
  WHERE differs = 1
) checked
WHERE (SELECT count(*) FROM `tidemark`.`jobs` WHERE shard = 20 AND job_name = 'totals' AND part = 'holder' AND owner_id = '0wner' AND expires_s > 0) = 1;
