SELECT min(CASE WHEN e_v1 NOT BETWEEN -2147483648 AND 2147483647 THEN 0 END) AS fault
FROM (SELECT v1 AS e_v1, 1 AS n_expected FROM (
  SELECT CAST(v0 AS DATETIME(3)) AS v0, CAST(v1 AS LARGEINT) AS v1
  FROM (
    SELECT `events`.`ts` AS v0,
      `events`.`v` AS v1
    FROM `dw`.`events`
  ) computed
) new_rows) checked;

INSERT OVERWRITE TABLE `dw`.`copy` WITH LABEL tidemark_copy_166b0224_0wner_0_0 (`ts`, `v`)
SELECT /*+ SET_VAR(disable_streaming_preaggregations = true) */ * FROM (
  SELECT v0, v1
  FROM (
    SELECT v0, v1, is_expected,
      row_number() OVER (PARTITION BY v0, v1, is_expected ORDER BY is_expected) AS copy_number,
      sum(is_expected) OVER (PARTITION BY v0, v1) AS n_expected,
      sum(1 - is_expected) OVER (PARTITION BY v0, v1) AS n_stored
    FROM (
      SELECT v0, v1, 1 AS is_expected
      FROM (
        SELECT CAST(v0 AS DATETIME(3)) AS v0, CAST(v1 AS LARGEINT) AS v1
        FROM (
          SELECT `events`.`ts` AS v0,
            `events`.`v` AS v1
          FROM `dw`.`events`
        ) computed
      ) expected_rows
      UNION ALL
      SELECT `ts` AS v0, `v` AS v1, 0 AS is_expected
      FROM `dw`.`copy`
    ) both_sides
  ) copies
  WHERE is_expected = 0 AND copy_number <= n_expected OR is_expected = 1 AND copy_number > n_stored
  UNION ALL
  SELECT `ts`, `v` FROM `dw`.`copy`
  WHERE CASE WHEN TRUE THEN 1 ELSE 0 END = 0
  UNION ALL
  SELECT NULL AS c0, NULL AS c1 FROM numbers("number" = "1") one_row
  WHERE one_row.number < (SELECT n FROM (
    SELECT number AS n FROM numbers("number" = "1") UNION ALL SELECT number AS n FROM numbers("number" = "1") WHERE NOT ((SELECT count(*) FROM `tidemark`.`jobs` WHERE shard = 36 AND job_name = 'copy' AND part = 'holder' AND owner_id = '0wner' AND expires_s > 0) = 1)
  ) one_if_held)
) new_rows;
