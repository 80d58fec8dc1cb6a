SHOW VARIABLES;

SET enable_strict_consistency_dml = false, disable_streaming_preaggregations = true, delete_without_partition = true, enable_insert_value_auto_cast = false, enable_strong_consistency_read = true, enable_materialized_view_rewrite = false, enable_dml_materialized_view_rewrite = false, query_timeout = 30, insert_timeout = 30;

SELECT now(3) AS utc_now, job_rows.* FROM (SELECT 1 AS one) one_row
LEFT JOIN (SELECT * FROM `tidemark`.`jobs` WHERE job_name = 'totals') job_rows ON TRUE;

SELECT now(3) AS utc_now;

SELECT now(3) AS utc_now, job_rows.* FROM (SELECT 1 AS one) one_row
LEFT JOIN (SELECT * FROM `tidemark`.`jobs` WHERE job_name = 'totals@dw') job_rows ON TRUE;

DESC `dw`.`events`;

SHOW CREATE TABLE `dw`.`events`;

SELECT @@time_zone AS zone_name;

EXPLAIN ANALYZED PLAN SELECT 1 FROM `dw`.`events`;

SELECT * FROM (
  SELECT `events`.`v` AS c0 FROM `dw`.`events`
) described LIMIT 0;

SELECT * FROM (
  SELECT `events`.`k` AS c0, count(*) AS c1 FROM `dw`.`events` GROUP BY 1
) described LIMIT 0;

SELECT `c0` + 0 AS c0 FROM (
  SELECT `events`.`k` AS c0, count(*) AS c1 FROM `dw`.`events` GROUP BY 1
) described LIMIT 0;

DESC `dw`.`totals`;

SHOW DATABASES;

SHOW TABLES FROM `dw`;

SELECT TABLE_SCHEMA, TABLE_NAME, TABLE_TYPE, CREATE_TIME FROM information_schema.tables WHERE TABLE_SCHEMA = 'dw';

SELECT DATABASE_NAME, TABLE_NAME, TABLE_ID FROM information_schema.metadata_name_ids WHERE TABLE_NAME IN ('totals');

SELECT job_name, progress FROM `tidemark`.`jobs` WHERE progress IS NOT NULL AND (instr(progress, 'totals\"') > 0 OR instr(progress, 'events\"') > 0);

INSERT INTO `tidemark`.`jobs` WITH LABEL tidemark_totals_60413394_state_0_0 (shard, job_name, part, epoch_ms, owner_id, expires_s, loads, progress)
SELECT /*+ SET_VAR(disable_streaming_preaggregations = true) */ 20 AS c0, 'totals' AS c1, 'holder' AS c2, 1800000000000 AS c3, '0wner' AS c4, CAST(unix_timestamp() AS BIGINT) + 90 AS c5, '[{\"database\":\"dw\",\"label\":\"tidemark_totals_60413394_0wner_0_0\"}]' AS c6, '{…}' AS c7
FROM (SELECT coalesce(max(epoch_ms), 0) AS seen FROM `tidemark`.`jobs` WHERE job_name = 'totals' AND part = 'holder') latest
WHERE seen = 0;

CREATE TABLE IF NOT EXISTS `tidemark`.`jobs` (
  shard INT NOT NULL,
  job_name VARCHAR(512) NOT NULL,
  part VARCHAR(16) NOT NULL,
  epoch_ms BIGINT NOT NULL,
  owner_id VARCHAR(64) NOT NULL,
  expires_s BIGINT NOT NULL,
  loads STRING NOT NULL,
  progress STRING NULL
)
UNIQUE KEY (`shard`, `job_name`, `part`)
AUTO PARTITION BY LIST (shard) ()
DISTRIBUTED BY HASH (`job_name`) BUCKETS 1
PROPERTIES ("enable_unique_key_merge_on_write" = "true", "function_column.sequence_col" = "epoch_ms", "replication_allocation" = "tag.location.default: 3");

CREATE DATABASE IF NOT EXISTS `tidemark`;

INSERT INTO `tidemark`.`jobs` WITH LABEL tidemark_totals_60413394_state_0_0 (shard, job_name, part, epoch_ms, owner_id, expires_s, loads, progress)
SELECT /*+ SET_VAR(disable_streaming_preaggregations = true) */ 20 AS c0, 'totals' AS c1, 'holder' AS c2, 1800000000000 AS c3, '0wner' AS c4, CAST(unix_timestamp() AS BIGINT) + 90 AS c5, '[{\"database\":\"dw\",\"label\":\"tidemark_totals_60413394_0wner_0_0\"}]' AS c6, '{…}' AS c7
FROM (SELECT coalesce(max(epoch_ms), 0) AS seen FROM `tidemark`.`jobs` WHERE shard = 20 AND job_name = 'totals' AND part = 'holder') latest
WHERE seen = 0;

SELECT job_name, progress FROM `tidemark`.`jobs` WHERE progress IS NOT NULL AND (instr(progress, 'totals\"') > 0);

SELECT now(3) AS utc_now, job_rows.* FROM (SELECT 1 AS one) one_row
LEFT JOIN (SELECT * FROM `tidemark`.`jobs` WHERE shard = 20 AND job_name = 'totals') job_rows ON TRUE;

SET enable_strict_consistency_dml = false, disable_streaming_preaggregations = true, delete_without_partition = true, enable_insert_value_auto_cast = false, enable_strong_consistency_read = true, enable_materialized_view_rewrite = false, enable_dml_materialized_view_rewrite = false, query_timeout = 600, insert_timeout = 600;

CREATE TABLE IF NOT EXISTS `dw`.`totals` (
  `ts` DATETIME NOT NULL,
  `k` VARCHAR(65533) NULL,
  `n` BIGINT NULL,
  `s` DECIMAL(38, 0) NULL,
  `tidemark_epoch` BIGINT NOT NULL
)
UNIQUE KEY (`ts`, `k`)
AUTO PARTITION BY RANGE (date_trunc(`ts`, 'month')) ()
DISTRIBUTED BY HASH (`ts`, `k`) BUCKETS 4
PROPERTIES ("enable_unique_key_merge_on_write" = "true", "function_column.sequence_col" = "tidemark_epoch", "replication_allocation" = "tag.location.default: 3");

SELECT * FROM (
SELECT 0 AS probe, (milliseconds_diff(t, CAST('0001-01-01 00:00:00' AS DATETIME)) - 62135596800000) AS found FROM (SELECT `ts` AS t FROM `dw`.`totals` WHERE `ts` >= CAST('1000-01-01 00:00:00' AS DATETIME) AND `ts` < CAST('2025-03-10 10:03:00' AS DATETIME) ORDER BY `ts` DESC LIMIT 1) edge_0
) probes
LEFT JOIN (SELECT `ts` AS type_0_0, `k` AS type_0_1, `v` AS type_0_2 FROM `dw`.`events` LIMIT 0) types_0 ON TRUE;

SELECT (milliseconds_diff(min(`ts`), CAST('0001-01-01 00:00:00' AS DATETIME)) - 62135596800000) AS found FROM `dw`.`events`;

SELECT 0 AS probe, (milliseconds_diff(t, CAST('0001-01-01 00:00:00' AS DATETIME)) - 62135596800000) AS found FROM (SELECT `ts` AS t FROM `dw`.`totals` WHERE `ts` >= CAST('1000-01-01 00:00:00' AS DATETIME) AND `ts` < CAST('2025-03-10 10:03:00' AS DATETIME) ORDER BY `ts` LIMIT 1) edge_0;

CREATE VIEW IF NOT EXISTS `tidemark`.`job_status` AS
SELECT job_name AS job,
  CASE WHEN json_extract_bigint(progress, '$.summary.staleAt') < CAST(unix_timestamp() AS BIGINT) * 1000 THEN 'stale'
    ELSE coalesce(json_extract_string(progress, '$.summary.state'), 'unknown') END AS state,
  seconds_add(minutes_add(CAST('1970-01-01 00:00:00' AS DATETIME), CAST(json_extract_bigint(progress, '$.summary.countedThrough') DIV 60000 AS INT)), CAST(json_extract_bigint(progress, '$.summary.countedThrough') DIV 1000 % 60 AS INT)) AS counted_through,
  seconds_add(minutes_add(CAST('1970-01-01 00:00:00' AS DATETIME), CAST(json_extract_bigint(progress, '$.closedThrough') DIV 60000 AS INT)), CAST(json_extract_bigint(progress, '$.closedThrough') DIV 1000 % 60 AS INT)) AS closed_through,
  json_extract_bigint(progress, '$.pausedAt') IS NOT NULL AS paused
FROM `tidemark`.`jobs`
WHERE part = 'holder' AND progress IS NOT NULL AND json_extract_string(progress, '$.successor') IS NULL;

INSERT INTO `tidemark`.`jobs` WITH LABEL tidemark_totals_60413394_state_1800000000000_0 (shard, job_name, part, epoch_ms, owner_id, expires_s, loads, progress)
SELECT /*+ SET_VAR(disable_streaming_preaggregations = true) */ 20 AS c0, 'totals' AS c1, 'holder' AS c2, 1800000000000 AS c3, '0wner' AS c4, 0 AS c5, '[]' AS c6, '{…}' AS c7
FROM (SELECT coalesce(max(epoch_ms), 0) AS seen FROM `tidemark`.`jobs` WHERE shard = 20 AND job_name = 'totals' AND part = 'holder') latest
WHERE seen = 1800000000000;

SELECT job_name, progress FROM `tidemark`.`jobs` WHERE progress IS NOT NULL AND (instr(progress, 'events\"') > 0);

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
            WHERE `events`.`ts` >= CAST('2025-03-10 09:57:00' AS DATETIME) AND `events`.`ts` < CAST('2025-03-10 10:03:00' AS DATETIME)
            GROUP BY 1, 2
            HAVING count(*) > 0
          ) computed
        ) expected_rows
        UNION ALL
        SELECT t, k0, NULL AS e_v0, v0 AS s_v0, NULL AS e_v1, v1 AS s_v1, 0 AS is_expected, 1 AS is_stored
        FROM (
          SELECT `ts` AS t, `k` AS k0, `n` AS v0, `s` AS v1
          FROM `dw`.`totals`
          WHERE `ts` >= CAST('2025-03-10 09:57:00' AS DATETIME) AND `ts` < CAST('2025-03-10 10:03:00' AS DATETIME)
        ) stored_rows
      ) both_sides
      GROUP BY t, k0
    ) by_key
  ) paired
  GROUP BY t
) by_bucket
GROUP BY 1;

INSERT INTO `tidemark`.`jobs` WITH LABEL tidemark_totals_60413394_state_1800000000000_0 (shard, job_name, part, epoch_ms, owner_id, expires_s, loads, progress)
SELECT /*+ SET_VAR(disable_streaming_preaggregations = true) */ 20 AS c0, 'totals' AS c1, 'holder' AS c2, 1800000000000 AS c3, '0wner' AS c4, CAST(unix_timestamp() AS BIGINT) + 90 AS c5, '[{\"database\":\"dw\",\"label\":\"tidemark_totals_60413394_0wner_0_0\"}]' AS c6, '{…}' AS c7
FROM (SELECT coalesce(max(epoch_ms), 0) AS seen FROM `tidemark`.`jobs` WHERE shard = 20 AND job_name = 'totals' AND part = 'holder') latest
WHERE seen = 1800000000000;

EXPLAIN ANALYZED PLAN SELECT 1 FROM `dw`.`totals`;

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
            WHERE `events`.`ts` >= CAST('2025-03-10 09:57:00' AS DATETIME) AND `events`.`ts` < CAST('2025-03-10 10:03:00' AS DATETIME)
            GROUP BY 1, 2
            HAVING count(*) > 0
          ) computed
        ) expected_rows
        UNION ALL
        SELECT t, k0, NULL AS e_v0, v0 AS s_v0, NULL AS e_v1, v1 AS s_v1, 0 AS is_expected, 1 AS is_stored
        FROM (
          SELECT `ts` AS t, `k` AS k0, `n` AS v0, `s` AS v1
          FROM `dw`.`totals`
          WHERE `ts` >= CAST('2025-03-10 09:57:00' AS DATETIME) AND `ts` < CAST('2025-03-10 10:03:00' AS DATETIME)
        ) stored_rows
      ) both_sides
      GROUP BY t, k0
    ) by_key
  ) paired
  WHERE differs = 1
) checked
WHERE (SELECT count(*) FROM `tidemark`.`jobs` WHERE shard = 20 AND job_name = 'totals' AND part = 'holder' AND owner_id = '0wner' AND expires_s > 0) = 1;

SELECT 0 AS probe, (milliseconds_diff(t, CAST('0001-01-01 00:00:00' AS DATETIME)) - 62135596800000) AS found FROM (SELECT `ts` AS t FROM `dw`.`totals` WHERE `ts` >= CAST('1000-01-01 00:00:00' AS DATETIME) AND `ts` < CAST('2025-03-10 10:03:00' AS DATETIME) ORDER BY `ts` DESC LIMIT 1) edge_0;

SELECT * FROM (
SELECT 0 AS probe, (milliseconds_diff(t, CAST('0001-01-01 00:00:00' AS DATETIME)) - 62135596800000) AS found FROM (SELECT `ts` AS t FROM `dw`.`totals` WHERE `ts` >= CAST('2025-03-10 10:00:00' AS DATETIME) AND `ts` < CAST('2025-03-10 10:03:00' AS DATETIME) ORDER BY `ts` DESC LIMIT 1) edge_0
UNION ALL
SELECT 1 AS probe, (milliseconds_diff(t, CAST('0001-01-01 00:00:00' AS DATETIME)) - 62135596800000) AS found FROM (SELECT `ts` AS t FROM `dw`.`totals` WHERE `ts` >= CAST('2025-03-10 10:00:00' AS DATETIME) AND `ts` < CAST('2025-03-10 10:01:00' AS DATETIME) ORDER BY `ts` LIMIT 1) edge_1
) probes
LEFT JOIN (SELECT `ts` AS type_0_0, `k` AS type_0_1, `v` AS type_0_2 FROM `dw`.`events` LIMIT 0) types_0 ON TRUE;

SELECT count(*) AS n_rows
FROM `dw`.`events`
WHERE (`events`.`ts` IS NULL OR `events`.`ts` < CAST('1000-01-01 00:00:00' AS DATETIME) OR `events`.`ts` >= CAST('2025-03-10 10:03:00' AS DATETIME));

SHOW PARTITIONS FROM `dw`.`totals`;
