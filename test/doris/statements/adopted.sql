INSERT INTO `dw`.`totals` WITH LABEL tidemark_totals_60413394_0wner_0_0 (`ts`, `k`, `n`, `s`, `x`, `__DORIS_DELETE_SIGN__`)
SELECT /*+ SET_VAR(disable_streaming_preaggregations = true) */ CASE WHEN is_unfit = 0 THEN t END AS c0, k0 AS c1, coalesce(e_v0, s_v0) AS c2, CASE WHEN e_v1 IS NOT NULL THEN coalesce(CAST(round(e_v1) AS LARGEINT), 99999999999999999999999999999999999999) END AS c3, CASE WHEN in_stored = 1 THEN s_x0 ELSE CAST('5' AS INT) END AS c4, CASE WHEN is_unfit = 0 THEN 1 - in_expected END AS c5
FROM (
  SELECT *, CASE WHEN n_expected > 1
    OR n_stored > 1
    OR length(k0) > 16
    OR e_v0 NOT BETWEEN -9223372036854775808 AND 9223372036854775807
    OR (n_expected > 0 AND e_v0 IS NULL)
    OR e_v1 NOT BETWEEN -9223372036854775808 AND 9223372036854775807
    OR NOT (e_v1 <=> CAST(CASE WHEN e_v1 IS NOT NULL THEN coalesce(CAST(round(e_v1) AS LARGEINT), 99999999999999999999999999999999999999) END AS DOUBLE) OR coalesce(abs(e_v1 - CAST(CASE WHEN e_v1 IS NOT NULL THEN coalesce(CAST(round(e_v1) AS LARGEINT), 99999999999999999999999999999999999999) END AS DOUBLE)) <= least(abs(e_v1), abs(CAST(CASE WHEN e_v1 IS NOT NULL THEN coalesce(CAST(round(e_v1) AS LARGEINT), 99999999999999999999999999999999999999) END AS DOUBLE))) * 1e-12, FALSE)) THEN 1 ELSE 0 END AS is_unfit
  FROM (
    SELECT *, least(n_expected, 1) AS in_expected, least(n_stored, 1) AS in_stored,
      CASE WHEN n_expected <> 1
        OR n_stored <> 1
        OR NOT (e_v0 <=> s_v0)
        OR NOT (e_v1 <=> s_v1 OR coalesce(abs(e_v1 - s_v1) <= least(abs(e_v1), abs(s_v1)) * 1e-12, FALSE)) THEN 1 ELSE 0 END AS differs
    FROM (
      SELECT t, k0, max(e_v0) AS e_v0, max(s_v0) AS s_v0, max(e_v1) AS e_v1, max(s_v1) AS s_v1, max(s_x0) AS s_x0, sum(is_expected) AS n_expected, sum(is_stored) AS n_stored
      FROM (
        SELECT t, k0, v0 AS e_v0, NULL AS s_v0, v1 AS e_v1, NULL AS s_v1, NULL AS s_x0, 1 AS is_expected, 0 AS is_stored
        FROM (
          SELECT CAST(t AS DATETIME) AS t, k0 AS k0, CAST(v0 AS LARGEINT) AS v0, CAST(v1 AS DOUBLE) AS v1
          FROM (
            SELECT date_trunc(`events`.`ts`, 'minute') AS t,
              `events`.`k` AS k0,
              count(*) AS v0,
              CAST(sum(CAST(`events`.`v` AS DECIMAL(38, 0))) AS DOUBLE) / nullif(count(`events`.`v`), 0) AS v1
            FROM `dw`.`events`
            WHERE `events`.`ts` >= CAST('2025-03-08 12:00:00' AS DATETIME) AND `events`.`ts` < CAST('2025-03-10 12:00:00' AS DATETIME)
            GROUP BY 1, 2
            HAVING count(*) > 0
          ) computed
        ) expected_rows
        UNION ALL
        SELECT t, k0, NULL AS e_v0, v0 AS s_v0, NULL AS e_v1, v1 AS s_v1, x0 AS s_x0, 0 AS is_expected, 1 AS is_stored
        FROM (
          SELECT `ts` AS t, `k` AS k0, `n` AS v0, `s` AS v1, `x` AS x0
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
