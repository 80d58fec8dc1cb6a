CREATE TABLE IF NOT EXISTS `dw`.`totals` (
  `ts` DATETIME NOT NULL,
  `failures` BIGINT NULL,
  `floats` DOUBLE NULL,
  `decimals` DECIMAL(38, 2) NULL,
  `mean` DOUBLE NULL,
  `mean__sum` DECIMAL(38, 0) NULL,
  `mean__count` BIGINT NULL,
  `low` BIGINT NULL,
  `high` STRING NULL,
  `last_v` BIGINT NULL,
  `last_v__at` DATETIME(3) NULL,
  `last_f` DOUBLE NULL,
  `last_f__at` DATETIME(3) NULL,
  `last_d` DECIMAL(30, 2) NULL,
  `last_d__at` DATETIME(3) NULL,
  `ids` BIGINT NULL,
  `ids__bitmap` BITMAP NOT NULL,
  `names` BIGINT NULL,
  `names__bitmap` BITMAP NOT NULL,
  `tidemark_epoch` BIGINT NOT NULL
)
UNIQUE KEY (`ts`)
AUTO PARTITION BY RANGE (date_trunc(`ts`, 'month')) ()
DISTRIBUTED BY HASH (`ts`) BUCKETS 4
PROPERTIES ("enable_unique_key_merge_on_write" = "true", "function_column.sequence_col" = "tidemark_epoch", "replication_allocation" = "tag.location.default: 3");

CREATE TABLE IF NOT EXISTS `dw`.`hours` (
  `ts` DATETIME NOT NULL,
  `failures` BIGINT NULL,
  `floats` DOUBLE NULL,
  `decimals` DECIMAL(38, 2) NULL,
  `mean` DOUBLE NULL,
  `mean__sum` DECIMAL(38, 0) NULL,
  `mean__count` BIGINT NULL,
  `low` BIGINT NULL,
  `high` STRING NULL,
  `last_v` BIGINT NULL,
  `last_v__at` DATETIME(3) NULL,
  `last_f` DOUBLE NULL,
  `last_f__at` DATETIME(3) NULL,
  `last_d` DECIMAL(30, 2) NULL,
  `last_d__at` DATETIME(3) NULL,
  `ids` BIGINT NULL,
  `ids__bitmap` BITMAP NOT NULL,
  `names` BIGINT NULL,
  `names__bitmap` BITMAP NOT NULL,
  `tidemark_epoch` BIGINT NOT NULL
)
UNIQUE KEY (`ts`)
AUTO PARTITION BY RANGE (date_trunc(`ts`, 'year')) ()
DISTRIBUTED BY HASH (`ts`) BUCKETS 4
PROPERTIES ("enable_unique_key_merge_on_write" = "true", "function_column.sequence_col" = "tidemark_epoch", "replication_allocation" = "tag.location.default: 3");

INSERT INTO `dw`.`totals` WITH LABEL tidemark_totals_60413394_0wner_0_0 (`ts`, `failures`, `floats`, `decimals`, `mean`, `mean__sum`, `mean__count`, `low`, `high`, `last_v`, `last_v__at`, `last_f`, `last_f__at`, `last_d`, `last_d__at`, `ids`, `ids__bitmap`, `names`, `names__bitmap`, `tidemark_epoch`, `__DORIS_DELETE_SIGN__`)
SELECT /*+ SET_VAR(disable_streaming_preaggregations = true) */ t AS c0, e_v0 AS c1, e_v1 AS c2, e_v2 AS c3, e_v3 AS c4, e_v4 AS c5, e_v5 AS c6, e_v6 AS c7, e_v7 AS c8, e_v8 AS c9, e_v9 AS c10, e_v10 AS c11, e_v11 AS c12, e_v12 AS c13, e_v13 AS c14, e_v14 AS c15, e_v15 AS c16, e_v16 AS c17, e_v17 AS c18, CASE WHEN is_unfit = 0 THEN 1800000000000 END AS c19, CASE WHEN is_unfit = 0 THEN 1 - in_expected END AS c20
FROM (
  SELECT *, CASE WHEN n_expected > 1
    OR n_stored > 1
    OR e_v0 NOT BETWEEN -9223372036854775808 AND 9223372036854775807
    OR e_v2 NOT BETWEEN -999999999999999999999999999999999999.99 AND 999999999999999999999999999999999999.98
    OR e_v4 NOT BETWEEN -99999999999999999999999999999999999999 AND 99999999999999999999999999999999999998
    OR e_v5 NOT BETWEEN -9223372036854775808 AND 9223372036854775807
    OR e_v6 NOT BETWEEN -9223372036854775808 AND 9223372036854775807
    OR e_v8 NOT BETWEEN -9223372036854775808 AND 9223372036854775807
    OR e_v12 NOT BETWEEN -9999999999999999999999999999.99 AND 9999999999999999999999999999.99
    OR e_v14 NOT BETWEEN -9223372036854775808 AND 9223372036854775807
    OR e_v16 NOT BETWEEN -9223372036854775808 AND 9223372036854775807 THEN 1 ELSE 0 END AS is_unfit
  FROM (
    SELECT *, least(n_expected, 1) AS in_expected, least(n_stored, 1) AS in_stored,
      CASE WHEN n_expected <> 1
        OR n_stored <> 1
        OR NOT (e_v0 <=> s_v0)
        OR NOT (e_v1 <=> s_v1 OR coalesce(abs(e_v1 - s_v1) <= least(abs(e_v1), abs(s_v1)) * 1e-12, FALSE))
        OR NOT (e_v2 <=> s_v2)
        OR NOT (e_v3 <=> s_v3 OR coalesce(abs(e_v3 - s_v3) <= least(abs(e_v3), abs(s_v3)) * 1e-12, FALSE))
        OR NOT (e_v4 <=> s_v4)
        OR NOT (e_v5 <=> s_v5)
        OR NOT (e_v6 <=> s_v6)
        OR NOT (e_v7 <=> s_v7)
        OR NOT (e_v8 <=> s_v8)
        OR NOT (e_v9 <=> s_v9)
        OR NOT (e_v10 <=> s_v10)
        OR NOT (e_v11 <=> s_v11)
        OR NOT (e_v12 <=> s_v12)
        OR NOT (e_v13 <=> s_v13)
        OR NOT (e_v14 <=> s_v14)
        OR bitmap_count(bitmap_xor(e_v15, s_v15)) > 0
        OR NOT (e_v16 <=> s_v16)
        OR bitmap_count(bitmap_xor(e_v17, s_v17)) > 0 THEN 1 ELSE 0 END AS differs
    FROM (
      SELECT t, max(e_v0) AS e_v0, max(s_v0) AS s_v0, max(e_v1) AS e_v1, max(s_v1) AS s_v1, max(e_v2) AS e_v2, max(s_v2) AS s_v2, max(e_v3) AS e_v3, max(s_v3) AS s_v3, max(e_v4) AS e_v4, max(s_v4) AS s_v4, max(e_v5) AS e_v5, max(s_v5) AS s_v5, max(e_v6) AS e_v6, max(s_v6) AS s_v6, max(e_v7) AS e_v7, max(s_v7) AS s_v7, max(e_v8) AS e_v8, max(s_v8) AS s_v8, max(e_v9) AS e_v9, max(s_v9) AS s_v9, max(e_v10) AS e_v10, max(s_v10) AS s_v10, max(e_v11) AS e_v11, max(s_v11) AS s_v11, max(e_v12) AS e_v12, max(s_v12) AS s_v12, max(e_v13) AS e_v13, max(s_v13) AS s_v13, max(e_v14) AS e_v14, max(s_v14) AS s_v14, bitmap_union(e_v15) AS e_v15, bitmap_union(s_v15) AS s_v15, max(e_v16) AS e_v16, max(s_v16) AS s_v16, bitmap_union(e_v17) AS e_v17, bitmap_union(s_v17) AS s_v17, sum(is_expected) AS n_expected, sum(is_stored) AS n_stored
      FROM (
        SELECT t, v0 AS e_v0, NULL AS s_v0, v1 AS e_v1, NULL AS s_v1, v2 AS e_v2, NULL AS s_v2, v3 AS e_v3, NULL AS s_v3, v4 AS e_v4, NULL AS s_v4, v5 AS e_v5, NULL AS s_v5, v6 AS e_v6, NULL AS s_v6, v7 AS e_v7, NULL AS s_v7, v8 AS e_v8, NULL AS s_v8, v9 AS e_v9, NULL AS s_v9, v10 AS e_v10, NULL AS s_v10, v11 AS e_v11, NULL AS s_v11, v12 AS e_v12, NULL AS s_v12, v13 AS e_v13, NULL AS s_v13, v14 AS e_v14, NULL AS s_v14, v15 AS e_v15, bitmap_empty() AS s_v15, v16 AS e_v16, NULL AS s_v16, v17 AS e_v17, bitmap_empty() AS s_v17, 1 AS is_expected, 0 AS is_stored
        FROM (
          SELECT CAST(t AS DATETIME) AS t, CAST(v0 AS LARGEINT) AS v0, CAST(v1 AS DOUBLE) AS v1, CAST(v2 AS DECIMAL(38, 2)) AS v2, CAST(v3 AS DOUBLE) AS v3, CAST(v4 AS DECIMAL(38, 0)) AS v4, CAST(v5 AS LARGEINT) AS v5, CAST(v6 AS LARGEINT) AS v6, v7 AS v7, CAST(v8 AS LARGEINT) AS v8, CAST(v9 AS DATETIME(3)) AS v9, CAST(v10 AS DOUBLE) AS v10, CAST(v11 AS DATETIME(3)) AS v11, CAST(v12 AS DECIMAL(38, 2)) AS v12, CAST(v13 AS DATETIME(3)) AS v13, CAST(v14 AS LARGEINT) AS v14, v15 AS v15, CAST(v16 AS LARGEINT) AS v16, v17 AS v17
          FROM (
            SELECT date_trunc(`events`.`ts`, 'minute') AS t,
              count(CASE WHEN (v < 0) THEN 1 END) AS v0,
              CASE WHEN sum(abs(CAST(`events`.`f` AS DOUBLE))) BETWEEN 1e-3 AND 1e17 THEN CAST(sum(CAST(CASE WHEN abs(CAST(`events`.`f` AS DOUBLE)) < 1e18 THEN CAST(`events`.`f` AS DOUBLE) * pow(2, 64) END AS LARGEINT)) AS DOUBLE) / pow(2, 64) ELSE sum(CAST(`events`.`f` AS DOUBLE)) END AS v1,
              CASE WHEN sum(abs(CAST(`events`.`d` AS DOUBLE))) >= 1e36 THEN 999999999999999999999999999999999999.99 ELSE sum(CAST(`events`.`d` AS DECIMAL(38, 2))) END AS v2,
              CAST(sum(CAST(`events`.`v` AS DECIMAL(38, 0))) AS DOUBLE) / nullif(count(`events`.`v`), 0) AS v3,
              sum(CAST(`events`.`v` AS DECIMAL(38, 0))) AS v4,
              count(`events`.`v`) AS v5,
              min(`events`.`v`) AS v6,
              max(`events`.`k`) AS v7,
              max_by(`events`.`v`, concat(CAST(`events`.`ts` AS STRING), CAST(CAST(`events`.`v` AS LARGEINT) + 20000000000000000000 AS STRING))) AS v8,
              max(CASE WHEN `events`.`v` IS NOT NULL THEN `events`.`ts` END) AS v9,
              max_by(`events`.`f`, concat(CAST(`events`.`ts` AS STRING), CAST(CAST(sign(`events`.`f`) AS LARGEINT) * coalesce(CAST(floor(log2(abs(CAST(`events`.`f` AS DOUBLE)))) + 1100 AS LARGEINT) * 72057594037927936 + CAST(abs(CAST(`events`.`f` AS DOUBLE)) / pow(2, floor(log2(abs(CAST(`events`.`f` AS DOUBLE))))) * pow(2, 54) AS BIGINT), 1000000000000000000000) + 2000000000000000000000 AS STRING))) AS v10,
              max(CASE WHEN `events`.`f` IS NOT NULL THEN `events`.`ts` END) AS v11,
              max_by(`events`.`d`, concat(CAST(`events`.`ts` AS STRING), CASE WHEN `events`.`d` < 0 THEN concat('0', lpad(CAST(CAST(replace(coalesce(CAST(`events`.`d` AS STRING), '0'), '.', '') AS LARGEINT) + 170141183460469231731687303715884105727 + 1 AS STRING), 39, '0')) WHEN `events`.`d` >= 0 THEN concat('1', lpad(CAST(CAST(replace(coalesce(CAST(`events`.`d` AS STRING), '0'), '.', '') AS LARGEINT) AS STRING), 39, '0')) END)) AS v12,
              max(CASE WHEN `events`.`d` IS NOT NULL THEN `events`.`ts` END) AS v13,
              bitmap_union_count(to_bitmap(CAST((CAST(`events`.`v` AS LARGEINT) + 18446744073709551616) % 18446744073709551616 AS STRING))) AS v14,
              bitmap_union(to_bitmap(CAST((CAST(`events`.`v` AS LARGEINT) + 18446744073709551616) % 18446744073709551616 AS STRING))) AS v15,
              bitmap_union_count(bitmap_hash(CAST(`events`.`k` AS STRING))) AS v16,
              bitmap_union(bitmap_hash(CAST(`events`.`k` AS STRING))) AS v17
            FROM `dw`.`events`
            WHERE `events`.`ts` >= CAST('2025-03-08 12:00:00' AS DATETIME) AND `events`.`ts` < CAST('2025-03-10 12:00:00' AS DATETIME)
            GROUP BY 1
            HAVING count(*) > 0
          ) computed
        ) expected_rows
        UNION ALL
        SELECT t, NULL AS e_v0, v0 AS s_v0, NULL AS e_v1, v1 AS s_v1, NULL AS e_v2, v2 AS s_v2, NULL AS e_v3, v3 AS s_v3, NULL AS e_v4, v4 AS s_v4, NULL AS e_v5, v5 AS s_v5, NULL AS e_v6, v6 AS s_v6, NULL AS e_v7, v7 AS s_v7, NULL AS e_v8, v8 AS s_v8, NULL AS e_v9, v9 AS s_v9, NULL AS e_v10, v10 AS s_v10, NULL AS e_v11, v11 AS s_v11, NULL AS e_v12, v12 AS s_v12, NULL AS e_v13, v13 AS s_v13, NULL AS e_v14, v14 AS s_v14, bitmap_empty() AS e_v15, v15 AS s_v15, NULL AS e_v16, v16 AS s_v16, bitmap_empty() AS e_v17, v17 AS s_v17, 0 AS is_expected, 1 AS is_stored
        FROM (
          SELECT `ts` AS t, `failures` AS v0, `floats` AS v1, `decimals` AS v2, `mean` AS v3, `mean__sum` AS v4, `mean__count` AS v5, `low` AS v6, `high` AS v7, `last_v` AS v8, `last_v__at` AS v9, `last_f` AS v10, `last_f__at` AS v11, `last_d` AS v12, `last_d__at` AS v13, `ids` AS v14, `ids__bitmap` AS v15, `names` AS v16, `names__bitmap` AS v17
          FROM `dw`.`totals`
          WHERE `ts` >= CAST('2025-03-08 12:00:00' AS DATETIME) AND `ts` < CAST('2025-03-10 12:00:00' AS DATETIME)
        ) stored_rows
      ) both_sides
      GROUP BY t
    ) by_key
  ) paired
  WHERE differs = 1
) checked
WHERE (SELECT count(*) FROM `tidemark`.`jobs` WHERE shard = 20 AND job_name = 'totals' AND part = 'holder' AND owner_id = '0wner' AND expires_s > 0) = 1;

INSERT INTO `dw`.`hours` WITH LABEL tidemark_totals_60413394_0wner_0_1 (`ts`, `failures`, `floats`, `decimals`, `mean`, `mean__sum`, `mean__count`, `low`, `high`, `last_v`, `last_v__at`, `last_f`, `last_f__at`, `last_d`, `last_d__at`, `ids`, `ids__bitmap`, `names`, `names__bitmap`, `tidemark_epoch`, `__DORIS_DELETE_SIGN__`)
SELECT /*+ SET_VAR(disable_streaming_preaggregations = true) */ t AS c0, e_v0 AS c1, e_v1 AS c2, e_v2 AS c3, e_v3 AS c4, e_v4 AS c5, e_v5 AS c6, e_v6 AS c7, e_v7 AS c8, e_v8 AS c9, e_v9 AS c10, e_v10 AS c11, e_v11 AS c12, e_v12 AS c13, e_v13 AS c14, e_v14 AS c15, e_v15 AS c16, e_v16 AS c17, e_v17 AS c18, CASE WHEN is_unfit = 0 THEN 1800000000000 END AS c19, CASE WHEN is_unfit = 0 THEN 1 - in_expected END AS c20
FROM (
  SELECT *, CASE WHEN n_expected > 1
    OR n_stored > 1
    OR e_v0 NOT BETWEEN -9223372036854775808 AND 9223372036854775807
    OR e_v2 NOT BETWEEN -999999999999999999999999999999999999.99 AND 999999999999999999999999999999999999.98
    OR e_v4 NOT BETWEEN -99999999999999999999999999999999999999 AND 99999999999999999999999999999999999998
    OR e_v5 NOT BETWEEN -9223372036854775808 AND 9223372036854775807
    OR e_v6 NOT BETWEEN -9223372036854775808 AND 9223372036854775807
    OR e_v8 NOT BETWEEN -9223372036854775808 AND 9223372036854775807
    OR e_v12 NOT BETWEEN -9999999999999999999999999999.99 AND 9999999999999999999999999999.99
    OR e_v14 NOT BETWEEN -9223372036854775808 AND 9223372036854775807
    OR e_v16 NOT BETWEEN -9223372036854775808 AND 9223372036854775807 THEN 1 ELSE 0 END AS is_unfit
  FROM (
    SELECT *, least(n_expected, 1) AS in_expected, least(n_stored, 1) AS in_stored,
      CASE WHEN n_expected <> 1
        OR n_stored <> 1
        OR NOT (e_v0 <=> s_v0)
        OR NOT (e_v1 <=> s_v1 OR coalesce(abs(e_v1 - s_v1) <= least(abs(e_v1), abs(s_v1)) * 1e-12, FALSE))
        OR NOT (e_v2 <=> s_v2)
        OR NOT (e_v3 <=> s_v3 OR coalesce(abs(e_v3 - s_v3) <= least(abs(e_v3), abs(s_v3)) * 1e-12, FALSE))
        OR NOT (e_v4 <=> s_v4)
        OR NOT (e_v5 <=> s_v5)
        OR NOT (e_v6 <=> s_v6)
        OR NOT (e_v7 <=> s_v7)
        OR NOT (e_v8 <=> s_v8)
        OR NOT (e_v9 <=> s_v9)
        OR NOT (e_v10 <=> s_v10)
        OR NOT (e_v11 <=> s_v11)
        OR NOT (e_v12 <=> s_v12)
        OR NOT (e_v13 <=> s_v13)
        OR NOT (e_v14 <=> s_v14)
        OR bitmap_count(bitmap_xor(e_v15, s_v15)) > 0
        OR NOT (e_v16 <=> s_v16)
        OR bitmap_count(bitmap_xor(e_v17, s_v17)) > 0 THEN 1 ELSE 0 END AS differs
    FROM (
      SELECT t, max(e_v0) AS e_v0, max(s_v0) AS s_v0, max(e_v1) AS e_v1, max(s_v1) AS s_v1, max(e_v2) AS e_v2, max(s_v2) AS s_v2, max(e_v3) AS e_v3, max(s_v3) AS s_v3, max(e_v4) AS e_v4, max(s_v4) AS s_v4, max(e_v5) AS e_v5, max(s_v5) AS s_v5, max(e_v6) AS e_v6, max(s_v6) AS s_v6, max(e_v7) AS e_v7, max(s_v7) AS s_v7, max(e_v8) AS e_v8, max(s_v8) AS s_v8, max(e_v9) AS e_v9, max(s_v9) AS s_v9, max(e_v10) AS e_v10, max(s_v10) AS s_v10, max(e_v11) AS e_v11, max(s_v11) AS s_v11, max(e_v12) AS e_v12, max(s_v12) AS s_v12, max(e_v13) AS e_v13, max(s_v13) AS s_v13, max(e_v14) AS e_v14, max(s_v14) AS s_v14, bitmap_union(e_v15) AS e_v15, bitmap_union(s_v15) AS s_v15, max(e_v16) AS e_v16, max(s_v16) AS s_v16, bitmap_union(e_v17) AS e_v17, bitmap_union(s_v17) AS s_v17, sum(is_expected) AS n_expected, sum(is_stored) AS n_stored
      FROM (
        SELECT t, v0 AS e_v0, NULL AS s_v0, v1 AS e_v1, NULL AS s_v1, v2 AS e_v2, NULL AS s_v2, v3 AS e_v3, NULL AS s_v3, v4 AS e_v4, NULL AS s_v4, v5 AS e_v5, NULL AS s_v5, v6 AS e_v6, NULL AS s_v6, v7 AS e_v7, NULL AS s_v7, v8 AS e_v8, NULL AS s_v8, v9 AS e_v9, NULL AS s_v9, v10 AS e_v10, NULL AS s_v10, v11 AS e_v11, NULL AS s_v11, v12 AS e_v12, NULL AS s_v12, v13 AS e_v13, NULL AS s_v13, v14 AS e_v14, NULL AS s_v14, v15 AS e_v15, bitmap_empty() AS s_v15, v16 AS e_v16, NULL AS s_v16, v17 AS e_v17, bitmap_empty() AS s_v17, 1 AS is_expected, 0 AS is_stored
        FROM (
          SELECT CAST(t AS DATETIME) AS t, CAST(v0 AS LARGEINT) AS v0, CAST(v1 AS DOUBLE) AS v1, CAST(v2 AS DECIMAL(38, 2)) AS v2, CAST(v3 AS DOUBLE) AS v3, CAST(v4 AS DECIMAL(38, 0)) AS v4, CAST(v5 AS LARGEINT) AS v5, CAST(v6 AS LARGEINT) AS v6, v7 AS v7, CAST(v8 AS LARGEINT) AS v8, CAST(v9 AS DATETIME(3)) AS v9, CAST(v10 AS DOUBLE) AS v10, CAST(v11 AS DATETIME(3)) AS v11, CAST(v12 AS DECIMAL(38, 2)) AS v12, CAST(v13 AS DATETIME(3)) AS v13, CAST(v14 AS LARGEINT) AS v14, v15 AS v15, CAST(v16 AS LARGEINT) AS v16, v17 AS v17
          FROM (
            SELECT date_trunc(finer.`ts`, 'hour') AS t,
              coalesce(sum(finer.`failures`), 0) AS v0,
              CASE WHEN sum(abs(CAST(finer.`floats` AS DOUBLE))) BETWEEN 1e-3 AND 1e17 THEN CAST(sum(CAST(CASE WHEN abs(CAST(finer.`floats` AS DOUBLE)) < 1e18 THEN CAST(finer.`floats` AS DOUBLE) * pow(2, 64) END AS LARGEINT)) AS DOUBLE) / pow(2, 64) ELSE sum(CAST(finer.`floats` AS DOUBLE)) END AS v1,
              CASE WHEN sum(abs(CAST(finer.`decimals` AS DOUBLE))) >= 1e36 THEN 999999999999999999999999999999999999.99 ELSE sum(CAST(finer.`decimals` AS DECIMAL(38, 2))) END AS v2,
              CAST(sum(CAST(finer.`mean__sum` AS DECIMAL(38, 0))) AS DOUBLE) / nullif(coalesce(sum(finer.`mean__count`), 0), 0) AS v3,
              sum(CAST(finer.`mean__sum` AS DECIMAL(38, 0))) AS v4,
              coalesce(sum(finer.`mean__count`), 0) AS v5,
              min(finer.`low`) AS v6,
              max(finer.`high`) AS v7,
              max_by(finer.`last_v`, concat(CAST(finer.`last_v__at` AS STRING), CAST(CAST(finer.`last_v` AS LARGEINT) + 20000000000000000000 AS STRING))) AS v8,
              max(finer.`last_v__at`) AS v9,
              max_by(finer.`last_f`, concat(CAST(finer.`last_f__at` AS STRING), CAST(CAST(sign(finer.`last_f`) AS LARGEINT) * coalesce(CAST(floor(log2(abs(CAST(finer.`last_f` AS DOUBLE)))) + 1100 AS LARGEINT) * 72057594037927936 + CAST(abs(CAST(finer.`last_f` AS DOUBLE)) / pow(2, floor(log2(abs(CAST(finer.`last_f` AS DOUBLE))))) * pow(2, 54) AS BIGINT), 1000000000000000000000) + 2000000000000000000000 AS STRING))) AS v10,
              max(finer.`last_f__at`) AS v11,
              max_by(finer.`last_d`, concat(CAST(finer.`last_d__at` AS STRING), CASE WHEN finer.`last_d` < 0 THEN concat('0', lpad(CAST(CAST(replace(coalesce(CAST(finer.`last_d` AS STRING), '0'), '.', '') AS LARGEINT) + 170141183460469231731687303715884105727 + 1 AS STRING), 39, '0')) WHEN finer.`last_d` >= 0 THEN concat('1', lpad(CAST(CAST(replace(coalesce(CAST(finer.`last_d` AS STRING), '0'), '.', '') AS LARGEINT) AS STRING), 39, '0')) END)) AS v12,
              max(finer.`last_d__at`) AS v13,
              bitmap_union_count(finer.`ids__bitmap`) AS v14,
              bitmap_union(finer.`ids__bitmap`) AS v15,
              bitmap_union_count(finer.`names__bitmap`) AS v16,
              bitmap_union(finer.`names__bitmap`) AS v17
            FROM `dw`.`totals` finer
            WHERE finer.`ts` >= CAST('2025-03-08 12:00:00' AS DATETIME) AND finer.`ts` < CAST('2025-03-10 12:00:00' AS DATETIME)
            GROUP BY 1
            HAVING count(*) > 0
          ) computed
        ) expected_rows
        UNION ALL
        SELECT t, NULL AS e_v0, v0 AS s_v0, NULL AS e_v1, v1 AS s_v1, NULL AS e_v2, v2 AS s_v2, NULL AS e_v3, v3 AS s_v3, NULL AS e_v4, v4 AS s_v4, NULL AS e_v5, v5 AS s_v5, NULL AS e_v6, v6 AS s_v6, NULL AS e_v7, v7 AS s_v7, NULL AS e_v8, v8 AS s_v8, NULL AS e_v9, v9 AS s_v9, NULL AS e_v10, v10 AS s_v10, NULL AS e_v11, v11 AS s_v11, NULL AS e_v12, v12 AS s_v12, NULL AS e_v13, v13 AS s_v13, NULL AS e_v14, v14 AS s_v14, bitmap_empty() AS e_v15, v15 AS s_v15, NULL AS e_v16, v16 AS s_v16, bitmap_empty() AS e_v17, v17 AS s_v17, 0 AS is_expected, 1 AS is_stored
        FROM (
          SELECT `ts` AS t, `failures` AS v0, `floats` AS v1, `decimals` AS v2, `mean` AS v3, `mean__sum` AS v4, `mean__count` AS v5, `low` AS v6, `high` AS v7, `last_v` AS v8, `last_v__at` AS v9, `last_f` AS v10, `last_f__at` AS v11, `last_d` AS v12, `last_d__at` AS v13, `ids` AS v14, `ids__bitmap` AS v15, `names` AS v16, `names__bitmap` AS v17
          FROM `dw`.`hours`
          WHERE `ts` >= CAST('2025-03-08 12:00:00' AS DATETIME) AND `ts` < CAST('2025-03-10 12:00:00' AS DATETIME)
        ) stored_rows
      ) both_sides
      GROUP BY t
    ) by_key
  ) paired
  WHERE differs = 1
) checked
WHERE (SELECT count(*) FROM `tidemark`.`jobs` WHERE shard = 20 AND job_name = 'totals' AND part = 'holder' AND owner_id = '0wner' AND expires_s > 0) = 1;
