SELECT min(CASE WHEN e_v1 NOT BETWEEN -2147483648 AND 2147483647 THEN 0 END) AS fault
FROM (SELECT v1 AS e_v1, 1 AS n_expected FROM (
  SELECT CAST(v0 AS DATETIME(3)) AS v0, CAST(v1 AS LARGEINT) AS v1
  FROM (
    SELECT `events`.`ts` AS v0,
      `events`.`v` AS v1
    FROM `dw`.`events`
  ) computed
) new_rows) checked;

CREATE TABLE `dw`.`tidemark_pending_c9729e45ebc837d4` (
  `ts` DATETIME(3) NOT NULL,
  `v` INT NULL
)
DISTRIBUTED BY RANDOM BUCKETS 4
PROPERTIES ("enable_duplicate_without_keys_by_default" = "true");

INSERT INTO `dw`.`tidemark_pending_c9729e45ebc837d4` WITH LABEL tidemark_copy_166b0224_0wner_0_0 (`ts`, `v`)
SELECT /*+ SET_VAR(disable_streaming_preaggregations = true) */ v0, v1
FROM (
  SELECT CAST(v0 AS DATETIME(3)) AS v0, CAST(v1 AS LARGEINT) AS v1
  FROM (
    SELECT `events`.`ts` AS v0,
      `events`.`v` AS v1
    FROM `dw`.`events`
  ) computed
) new_rows
WHERE (SELECT count(*) FROM `tidemark`.`jobs` WHERE shard = 36 AND job_name = 'copy' AND part = 'holder' AND owner_id = '0wner' AND expires_s > 0) = 1;

TRUNCATE TABLE `dw`.`copy`;

INSERT INTO `dw`.`copy` WITH LABEL tidemark_copy_166b0224_0wner_1_0 (`ts`, `v`)
SELECT /*+ SET_VAR(disable_streaming_preaggregations = true) */ `ts`, `v` FROM `dw`.`tidemark_pending_c9729e45ebc837d4`
WHERE (SELECT count(*) FROM `tidemark`.`jobs` WHERE shard = 36 AND job_name = 'copy' AND part = 'holder' AND owner_id = '0wner' AND expires_s > 0) = 1;
