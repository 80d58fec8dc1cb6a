CREATE TABLE IF NOT EXISTS `dw`.`totals` (
  `ts` DATETIME NOT NULL,
  `k` VARCHAR(65533) NULL,
  `n` BIGINT NULL,
  `tidemark_epoch` BIGINT NOT NULL
)
UNIQUE KEY (`ts`, `k`)
AUTO PARTITION BY RANGE (date_trunc(`ts`, 'month')) ()
DISTRIBUTED BY HASH (`ts`, `k`) BUCKETS 4
PROPERTIES ("enable_unique_key_merge_on_write" = "true", "function_column.sequence_col" = "tidemark_epoch", "replication_allocation" = "tag.location.default: 3");

INSERT INTO `dw`.`totals` WITH LABEL tidemark_totals_60413394_0wner_0_0 (`ts`, `k`, `n`, `tidemark_epoch`, `__DORIS_DELETE_SIGN__`)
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
            SELECT `ts` AS t,
              `k` AS k0,
              `n` AS v0
            FROM (
              SELECT (date_trunc(`ts`, 'minute')) AS ts, k, count(*) AS n FROM events WHERE (`ts` >= CAST('2025-03-08 12:00:00' AS DATETIME) AND `ts` < CAST('2025-03-10 12:00:00' AS DATETIME)) GROUP BY 1, 2
            ) user_query
            WHERE `ts` >= CAST('2025-03-08 12:00:00' AS DATETIME) AND `ts` < CAST('2025-03-10 12:00:00' AS DATETIME)
          ) computed
        ) expected_rows
        UNION ALL
        SELECT t, k0, NULL AS e_v0, v0 AS s_v0, 0 AS is_expected, 1 AS is_stored
        FROM (
          SELECT `ts` AS t, `k` AS k0, `n` AS v0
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
