SHOW CREATE TABLE `dw`.`events`;

SHOW CREATE TABLE `dw`.`totals`;

SELECT CASE WHEN n_differing > 0 THEN bucket_at END AS found, sum(n_keys) AS n_keys,
  sum(stored_count) AS stored_count, sum(expected_count) AS expected_count,
  sum(n_missing) AS n_missing, sum(n_extra) AS n_extra, sum(n_differing) AS n_differing
FROM (
  SELECT (milliseconds_diff(t, CAST('0001-01-01 00:00:00' AS DATETIME)) - 62135596800000) AS bucket_at, count(*) AS n_keys,
    sum(s_v0) AS stored_count, sum(e_v0) AS expected_count,
    sum(1 - in_stored) AS n_missing, sum(1 - in_expected) AS n_extra, sum(differs) AS n_differing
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
            WHERE `events`.`ts` >= CAST('2025-03-10 10:00:00' AS DATETIME) AND `events`.`ts` < CAST('2025-03-10 10:02:00' AS DATETIME)
            GROUP BY 1, 2
            HAVING count(*) > 0
          ) computed
          WHERE k0 = 'a'
        ) expected_rows
        UNION ALL
        SELECT t, k0, NULL AS e_v0, v0 AS s_v0, NULL AS e_v1, v1 AS s_v1, 0 AS is_expected, 1 AS is_stored
        FROM (
          SELECT `ts` AS t, `k` AS k0, `n` AS v0, `s` AS v1
          FROM `dw`.`totals`
          WHERE `ts` >= CAST('2025-03-10 10:00:00' AS DATETIME) AND `ts` < CAST('2025-03-10 10:02:00' AS DATETIME)
            AND `k` = 'a'
        ) stored_rows
      ) both_sides
      GROUP BY t, k0
    ) by_key
  ) paired
  GROUP BY t
) by_bucket
GROUP BY 1;

SELECT (milliseconds_diff(t, CAST('0001-01-01 00:00:00' AS DATETIME)) - 62135596800000) AS found, k0, e_v0, s_v0, e_v1, s_v1, in_expected, in_stored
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
          WHERE `events`.`ts` >= CAST('2025-03-10 10:00:00' AS DATETIME) AND `events`.`ts` < CAST('2025-03-10 10:02:00' AS DATETIME)
          GROUP BY 1, 2
          HAVING count(*) > 0
        ) computed
        WHERE k0 = 'a'
      ) expected_rows
      UNION ALL
      SELECT t, k0, NULL AS e_v0, v0 AS s_v0, NULL AS e_v1, v1 AS s_v1, 0 AS is_expected, 1 AS is_stored
      FROM (
        SELECT `ts` AS t, `k` AS k0, `n` AS v0, `s` AS v1
        FROM `dw`.`totals`
        WHERE `ts` >= CAST('2025-03-10 10:00:00' AS DATETIME) AND `ts` < CAST('2025-03-10 10:02:00' AS DATETIME)
          AND `k` = 'a'
      ) stored_rows
    ) both_sides
    GROUP BY t, k0
  ) by_key
) paired
WHERE differs = 1 ORDER BY t DESC, k0 LIMIT 5;

SHOW PARTITIONS FROM `dw`.`totals`;

INSERT INTO `dw`.`totals` WITH LABEL tidemark_totals_60413394_0wner_0_0 (`ts`, `k`, `n`, `s`, `tidemark_epoch`, `__DORIS_DELETE_SIGN__`)
SELECT /*+ SET_VAR(disable_streaming_preaggregations = true) */ t AS c0, k0 AS c1, e_v0 AS c2, e_v1 AS c3, CASE WHEN is_unfit = 0 THEN 1800000000000 END AS c4, CASE WHEN is_unfit = 0 THEN 1 - in_expected END AS c5
FROM (
  SELECT *, CASE WHEN n_expected > 1
    OR n_stored > 1
    OR length(k0) > 65533
    OR e_v0 NOT BETWEEN -9223372036854775808 AND 9223372036854775807
    OR e_v1 NOT BETWEEN -99999999999999999999999999999999999999 AND 99999999999999999999999999999999999998 THEN 1 ELSE 0 END AS is_unfit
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
            WHERE `events`.`ts` >= CAST('2025-03-10 10:00:00' AS DATETIME) AND `events`.`ts` < CAST('2025-03-10 10:02:00' AS DATETIME)
            GROUP BY 1, 2
            HAVING count(*) > 0
          ) computed
          WHERE k0 = 'a'
        ) expected_rows
        UNION ALL
        SELECT t, k0, NULL AS e_v0, v0 AS s_v0, NULL AS e_v1, v1 AS s_v1, 0 AS is_expected, 1 AS is_stored
        FROM (
          SELECT `ts` AS t, `k` AS k0, `n` AS v0, `s` AS v1
          FROM `dw`.`totals`
          WHERE `ts` >= CAST('2025-03-10 10:00:00' AS DATETIME) AND `ts` < CAST('2025-03-10 10:02:00' AS DATETIME)
            AND `k` = 'a'
        ) stored_rows
      ) both_sides
      GROUP BY t, k0
    ) by_key
  ) paired
  WHERE differs = 1
) checked
WHERE (SELECT count(*) FROM `tidemark`.`jobs` WHERE shard = 20 AND job_name = 'totals' AND part = 'holder' AND owner_id = '0wner' AND expires_s > 0) = 1;

SHOW PARTITIONS FROM `dw`.`events`;

SELECT CASE WHEN n_differing > 0 THEN bucket_at END AS found, sum(n_keys) AS n_keys,
  sum(stored_count) AS stored_count, sum(expected_count) AS expected_count,
  sum(n_missing) AS n_missing, sum(n_extra) AS n_extra, sum(n_differing) AS n_differing
FROM (
  SELECT (milliseconds_diff(t, CAST('0001-01-01 00:00:00' AS DATETIME)) - 62135596800000) AS bucket_at, count(*) AS n_keys,
    sum(s_v0) AS stored_count, sum(e_v0) AS expected_count,
    sum(1 - in_stored) AS n_missing, sum(1 - in_expected) AS n_extra, sum(differs) AS n_differing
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
            WHERE `events`.`ts` >= CAST('2025-03-10 09:51:00' AS DATETIME) AND `events`.`ts` < CAST('2025-03-10 10:03:00' AS DATETIME)
            GROUP BY 1, 2
            HAVING count(*) > 0
          ) computed
        ) expected_rows
        UNION ALL
        SELECT t, k0, NULL AS e_v0, v0 AS s_v0, NULL AS e_v1, v1 AS s_v1, 0 AS is_expected, 1 AS is_stored
        FROM (
          SELECT `ts` AS t, `k` AS k0, `n` AS v0, `s` AS v1
          FROM `dw`.`totals`
          WHERE `ts` >= CAST('2025-03-10 09:51:00' AS DATETIME) AND `ts` < CAST('2025-03-10 10:03:00' AS DATETIME)
        ) stored_rows
      ) both_sides
      GROUP BY t, k0
    ) by_key
  ) paired
  GROUP BY t
) by_bucket
GROUP BY 1;

INSERT INTO `dw`.`totals` WITH LABEL tidemark_totals_60413394_0wner_0_0 (`ts`, `k`, `n`, `s`, `tidemark_epoch`, `__DORIS_DELETE_SIGN__`)
SELECT /*+ SET_VAR(disable_streaming_preaggregations = true) */ t AS c0, k0 AS c1, e_v0 AS c2, e_v1 AS c3, CASE WHEN is_unfit = 0 THEN 1800000000000 END AS c4, CASE WHEN is_unfit = 0 THEN 1 - in_expected END AS c5
FROM (
  SELECT *, CASE WHEN n_expected > 1
    OR n_stored > 1
    OR length(k0) > 65533
    OR e_v0 NOT BETWEEN -9223372036854775808 AND 9223372036854775807
    OR e_v1 NOT BETWEEN -99999999999999999999999999999999999999 AND 99999999999999999999999999999999999998 THEN 1 ELSE 0 END AS is_unfit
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
            WHERE `events`.`ts` >= CAST('2025-03-10 10:01:00' AS DATETIME) AND `events`.`ts` < CAST('2025-03-10 10:02:00' AS DATETIME)
            GROUP BY 1, 2
            HAVING count(*) > 0
          ) computed
        ) expected_rows
        UNION ALL
        SELECT t, k0, NULL AS e_v0, v0 AS s_v0, NULL AS e_v1, v1 AS s_v1, 0 AS is_expected, 1 AS is_stored
        FROM (
          SELECT `ts` AS t, `k` AS k0, `n` AS v0, `s` AS v1
          FROM `dw`.`totals`
          WHERE `ts` >= CAST('2025-03-10 10:01:00' AS DATETIME) AND `ts` < CAST('2025-03-10 10:02:00' AS DATETIME)
        ) stored_rows
      ) both_sides
      GROUP BY t, k0
    ) by_key
  ) paired
  WHERE differs = 1
) checked
WHERE (SELECT count(*) FROM `tidemark`.`jobs` WHERE shard = 20 AND job_name = 'totals' AND part = 'holder' AND owner_id = '0wner' AND expires_s > 0) = 1;

SELECT min((milliseconds_diff(`events`.`ts`, CAST('0001-01-01 00:00:00' AS DATETIME)) - 62135596800000)) AS earliest, max((milliseconds_diff(`events`.`ts`, CAST('0001-01-01 00:00:00' AS DATETIME)) - 62135596800000)) AS latest FROM `dw`.`events`
WHERE `events`.`ts` >= CAST('2025-03-10 09:56:00' AS DATETIME) AND `events`.`ts` < CAST('9998-01-01 00:00:00' AS DATETIME) AND `events`.`ts` >= CAST('1000-01-01 00:00:00' AS DATETIME) AND `events`.`ts` < CAST('9998-01-01 00:00:00' AS DATETIME)
GROUP BY floor((milliseconds_diff(`events`.`ts`, CAST('0001-01-01 00:00:00' AS DATETIME)) - 62135596800000) / 60000) LIMIT 5001;
