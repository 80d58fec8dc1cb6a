INSERT INTO `dw`.`totals` WITH LABEL tidemark_totals_60413394_0wner_0_0
SELECT /*+ SET_VAR(disable_streaming_preaggregations = true) */ no_rows.* FROM numbers("number" = "1") one_row
LEFT JOIN (SELECT * FROM `dw`.`totals` LIMIT 0) no_rows ON TRUE WHERE one_row.number < 0;

SELECT count(*) AS written FROM `dw`.`totals`
WHERE `ts` >= CAST('2025-03-10 09:55:00' AS DATETIME) AND `ts` < CAST('2025-03-10 10:03:00' AS DATETIME)
  AND `tidemark_epoch` = 1800000000000;

INSERT INTO `tidemark`.`jobs` (shard, job_name, part, epoch_ms, owner_id, expires_s, loads, progress)
VALUES (20, 'totals', 'waiter', 1800000000000, '0wner', 1800000000, '[]', NULL);

SELECT max(`tidemark_epoch`) AS latest FROM `dw`.`totals`;

INSERT INTO `tidemark`.`jobs` WITH LABEL tidemark_totals_60413394_state_0_0
SELECT /*+ SET_VAR(disable_streaming_preaggregations = true) */ no_rows.* FROM numbers("number" = "1") one_row
LEFT JOIN (SELECT * FROM `tidemark`.`jobs` LIMIT 0) no_rows ON TRUE WHERE one_row.number < 0;

SELECT min(CASE WHEN n_expected > 1 THEN 0
  WHEN n_stored > 1 THEN 1
  WHEN length(k0) > 65533 THEN 2
  WHEN e_v0 NOT BETWEEN -9223372036854775808 AND 9223372036854775807 THEN 3
  WHEN e_v1 NOT BETWEEN -99999999999999999999999999999999999999 AND 99999999999999999999999999999999999998 THEN 4 END) AS fault
FROM (
  SELECT *, least(n_expected, 1) AS in_expected, least(n_stored, 1) AS in_stored,
    CASE WHEN n_expected <> 1
      OR n_stored <> 1
      OR NOT (e_v0 <=> s_v0)
      OR NOT (e_v1 <=> s_v1) THEN 1 ELSE 0 END AS differs
  FROM (
    SELECT t, k0, max(e_v0) AS e_v0, max(s_v0) AS s_v0, max(e_v1) AS e_v1, max(s_v1) AS s_v1, sum(is_expected) AS n_expected, sum(is_stored) AS n_stored
    FROM (
      SELECT t, k0, v0 AS e_v0, NULL AS s_v0, v1 AS e_v1, NULL AS s_v1, 1 AS is_expected, 0 AS is_stored
      FROM (
        SELECT CAST(t AS DATETIME) AS t, k0 AS k0, CAST(v0 AS LARGEINT) AS v0, CAST(v1 AS DECIMAL(38, 0)) AS v1
        FROM (
          SELECT date_trunc(`events`.`ts`, 'minute') AS t,
            `events`.`k` AS k0,
            count(*) AS v0,
            sum(CAST(`events`.`v` AS DECIMAL(38, 0))) AS v1
          FROM `dw`.`events`
          WHERE `events`.`ts` >= CAST('2025-03-10 09:57:00' AS DATETIME) AND `events`.`ts` < CAST('2025-03-10 10:05:00' AS DATETIME)
          GROUP BY 1, 2
          HAVING count(*) > 0
        ) computed
      ) expected_rows
      UNION ALL
      SELECT t, k0, NULL AS e_v0, v0 AS s_v0, NULL AS e_v1, v1 AS s_v1, 0 AS is_expected, 1 AS is_stored
      FROM (
        SELECT `ts` AS t, `k` AS k0, `n` AS v0, `s` AS v1
        FROM `dw`.`totals`
        WHERE `ts` >= CAST('2025-03-10 09:57:00' AS DATETIME) AND `ts` < CAST('2025-03-10 10:05:00' AS DATETIME)
      ) stored_rows
    ) both_sides
    GROUP BY t, k0
  ) by_key
) paired
WHERE differs = 1;
