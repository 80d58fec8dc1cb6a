CREATE DATABASE IF NOT EXISTS `tidemark_doctor_t0ken`;

CREATE TABLE IF NOT EXISTS `tidemark_doctor_t0ken`.`t1` (
  id BIGINT NOT NULL,
  k VARCHAR(64) NULL,
  v BIGINT NOT NULL DEFAULT "7",
  seq BIGINT NOT NULL
)
UNIQUE KEY (`id`, `k`)
DISTRIBUTED BY HASH (`id`) BUCKETS 1
PROPERTIES ("enable_unique_key_merge_on_write" = "true", "function_column.sequence_col" = "seq", "replication_allocation" = "tag.location.default: 1");

INSERT INTO `tidemark_doctor_t0ken`.`t2` WITH LABEL t3 (id, k, v, seq) SELECT 1, 'a', 1, 1;

INSERT INTO `tidemark_doctor_t0ken`.`t4` WITH LABEL t5
SELECT /*+ SET_VAR(disable_streaming_preaggregations = true) */ no_rows.* FROM numbers("number" = "1") one_row
LEFT JOIN (SELECT * FROM `tidemark_doctor_t0ken`.`t4` LIMIT 0) no_rows ON TRUE WHERE one_row.number < 0;

SELECT count(*) AS n FROM `tidemark_doctor_t0ken`.`t4`;

INSERT INTO `tidemark_doctor_t0ken`.`t9` WITH LABEL t10 (id, k, v, seq) SELECT id, k, v, seq FROM `tidemark_doctor_t0ken`.`t9` LIMIT 0;

INSERT INTO `tidemark_doctor_t0ken`.`t11` WITH LABEL t12 (id, k, v, seq) VALUES (1, 'a', 10, 5), (2, 'a', 20, 5);

INSERT INTO `tidemark_doctor_t0ken`.`t11` WITH LABEL t13 (id, k, v, seq) SELECT id, k, 0, CASE WHEN id = 1 THEN 6 END FROM `tidemark_doctor_t0ken`.`t11`;

SELECT id, v FROM `tidemark_doctor_t0ken`.`t11`;

INSERT INTO `tidemark_doctor_t0ken`.`t14` WITH LABEL t16 (id, k, v, seq, __DORIS_DELETE_SIGN__) SELECT id, k, v, 6, CASE WHEN id = 1 THEN 0 END FROM `tidemark_doctor_t0ken`.`t14`;

INSERT INTO `tidemark_doctor_t0ken`.`t17` WITH LABEL t19 (id, k, v, seq, __DORIS_DELETE_SIGN__) SELECT id, k, v + 1, 6, id - 1 FROM `tidemark_doctor_t0ken`.`t17`;

INSERT INTO `tidemark_doctor_t0ken`.`t23` WITH LABEL t24 (id, k, v, seq) VALUES (1, NULL, 1, 1), (1, '', 2, 1), (2, NULL, 3, 1);

INSERT INTO `tidemark_doctor_t0ken`.`t23` WITH LABEL t25 (id, k, v, seq, __DORIS_DELETE_SIGN__) VALUES (1, NULL, 4, 2, 0), (2, NULL, 3, 2, 1);

SELECT id, k, v FROM `tidemark_doctor_t0ken`.`t23`;

INSERT INTO `tidemark_doctor_t0ken`.`t26` WITH LABEL t27 (id, k, v, seq) VALUES (1, 'a', 1, 1), (1, 'A', 1, 1), (1, 'a ', 1, 1), (1, 'it\'s', 1, 1), (1, 'a\"b', 1, 1), (1, 'a\\b', 1, 1), (1, 'a\\%', 1, 1), (1, 'a\nb', 1, 1), (1, '数据🙂', 1, 1);

SELECT k FROM `tidemark_doctor_t0ken`.`t26` GROUP BY k;

SELECT 1 AS one;

SELECT v FROM `tidemark_doctor_t0ken`.`t28`;

INSERT INTO `tidemark_doctor_t0ken`.`t30` WITH LABEL t32 (id, k, v, seq) SELECT id, k, CAST(sleep(id + 1) AS BIGINT), 6 FROM `tidemark_doctor_t0ken`.`t30` WHERE v < 15;

DESC `tidemark_doctor_t0ken`.`t33`;

SHOW CREATE TABLE `tidemark_doctor_t0ken`.`t33`;

SELECT * FROM (
  SELECT CAST(k AS INT) AS c0, CAST(k AS BIGINT) AS c1, CAST(k AS LARGEINT) AS c2, CAST(k AS DOUBLE) AS c3, CAST(k AS DECIMAL(12, 4)) AS c4, CAST(k AS DATE) AS c5, CAST(k AS DATETIME(3)) AS c6, CAST(k AS STRING) AS c7 FROM `tidemark_doctor_t0ken`.`t34`
) described LIMIT 0;

SELECT `c2` + 0 AS c0 FROM (
  SELECT CAST(k AS INT) AS c0, CAST(k AS BIGINT) AS c1, CAST(k AS LARGEINT) AS c2, CAST(k AS DOUBLE) AS c3, CAST(k AS DECIMAL(12, 4)) AS c4, CAST(k AS DATE) AS c5, CAST(k AS DATETIME(3)) AS c6, CAST(k AS STRING) AS c7 FROM `tidemark_doctor_t0ken`.`t34`
) described LIMIT 0;

SELECT now(3) AS wall, unix_timestamp() AS epoch_s;

INSERT INTO `tidemark_doctor_t0ken`.`t35` WITH LABEL t36 (id, k, v, seq) VALUES (1, 'a', 1, 1);

SELECT 'x' AS t, count(*) AS n FROM `tidemark_doctor_t0ken`.`t35` WHERE v > 1 GROUP BY 1;

CREATE TABLE IF NOT EXISTS `tidemark_doctor_t0ken`.`t37` (
  ts DATETIME NOT NULL,
  seq BIGINT NOT NULL
)
UNIQUE KEY (`ts`)
AUTO PARTITION BY RANGE (date_trunc(ts, 'day')) ()
DISTRIBUTED BY HASH (`ts`) BUCKETS 1
PROPERTIES ("enable_unique_key_merge_on_write" = "true", "function_column.sequence_col" = "seq", "replication_allocation" = "tag.location.default: 1");

INSERT INTO `tidemark_doctor_t0ken`.`t37` WITH LABEL t38 (ts, seq) VALUES ('2025-03-01 10:00:00', 1), ('2025-03-02 10:00:00', 1), ('2025-03-03 10:00:00', 1);

EXPLAIN SELECT ts FROM `tidemark_doctor_t0ken`.`t37` WHERE ts >= CAST('2025-03-02 09:00:00' AS DATETIME) AND ts < CAST('2025-03-02 11:00:00' AS DATETIME);

SHOW PARTITIONS FROM `tidemark_doctor_t0ken`.`t39`;

INSERT INTO `tidemark_doctor_t0ken`.`t39` WITH LABEL t41 (ts, seq) VALUES ('2025-03-02 11:00:00', 1);

DELETE FROM `tidemark_doctor_t0ken`.`t39` WHERE ts = '2025-03-02 11:00:00';

TRUNCATE TABLE `tidemark_doctor_t0ken`.`t39`;

ALTER TABLE `tidemark_doctor_t0ken`.`t44` ADD COLUMN extra BIGINT NULL;

INSERT INTO `tidemark_doctor_t0ken`.`t44` WITH LABEL t45 (id, k, v, seq, extra) VALUES (1, 'a', 1, 1, 9);

ALTER TABLE `tidemark_doctor_t0ken`.`t43` REPLACE WITH TABLE `t44` PROPERTIES ("swap" = "true");

SELECT extra FROM `tidemark_doctor_t0ken`.`t43`;

SELECT id FROM `tidemark_doctor_t0ken`.`t44`;

SELECT 1 AS one FROM `tidemark_doctor_t0ken`.`absent`;

SELECT 1 AS one FROM `tidemark_doctor_t0ken_absent`.absent;

CREATE TABLE IF NOT EXISTS `tidemark_doctor_t0ken`.`t46` (
  id BIGINT NOT NULL,
  ts DATETIME NOT NULL,
  k VARCHAR(8) NULL,
  v BIGINT NULL,
  seq BIGINT NOT NULL
)
UNIQUE KEY (`id`)
DISTRIBUTED BY HASH (`id`) BUCKETS 1
PROPERTIES ("enable_unique_key_merge_on_write" = "true", "function_column.sequence_col" = "seq", "replication_allocation" = "tag.location.default: 1");

INSERT INTO `tidemark_doctor_t0ken`.`t46` WITH LABEL t47 (id, ts, k, v, seq) VALUES (1, '2027-01-15 08:00:00', 'a', 5, 1), (2, '2027-01-15 08:00:00', 'a', 5, 1), (3, '2027-01-15 08:00:00', 'a', -1, 1), (4, '2027-01-15 08:00:00', 'a', NULL, 1), (5, '2027-01-15 08:00:00', NULL, 2, 1), (6, '2027-01-15 08:00:00', 'b', 3, 1);

EXPLAIN ANALYZED PLAN SELECT 1 FROM `tidemark_doctor_t0ken`.`t46`;

SELECT * FROM (
  SELECT `t46`.`v` AS c0, `t46`.`v` AS c1, `t46`.`v` AS c2, `t46`.`v` AS c3, `t46`.`v` AS c4, `t46`.`v` AS c5, `t46`.`v` AS c6 FROM `tidemark_doctor_t0ken`.`t46`
) described LIMIT 0;

SELECT * FROM (
  SELECT `t46`.`k` AS c0, count(*) AS c1 FROM `tidemark_doctor_t0ken`.`t46` GROUP BY 1
) described LIMIT 0;

SELECT `c0` + 0 AS c0 FROM (
  SELECT `t46`.`k` AS c0, count(*) AS c1 FROM `tidemark_doctor_t0ken`.`t46` GROUP BY 1
) described LIMIT 0;

DESC `tidemark_doctor_t0ken`.`minutes`;

SHOW TABLES FROM `tidemark_doctor_t0ken`;

DESC `tidemark_doctor_t0ken`.`hours`;

SELECT count(*) AS n_rows
FROM `tidemark_doctor_t0ken`.`t46`
WHERE (`t46`.`ts` IS NULL OR `t46`.`ts` < CAST('1000-01-01 00:00:00' AS DATETIME) OR `t46`.`ts` >= CAST('2027-01-15 08:00:00' AS DATETIME));

SHOW PARTITIONS FROM `tidemark_doctor_t0ken`.`minutes`;

EXPLAIN ANALYZED PLAN SELECT 1 FROM `tidemark_doctor_t0ken`.`minutes` UNION ALL SELECT 1 FROM `tidemark_doctor_t0ken`.`hours`;

SHOW PARTITIONS FROM `tidemark_doctor_t0ken`.`hours`;

SHOW CREATE TABLE `tidemark_doctor_t0ken`.`minutes`;

SHOW CREATE TABLE `tidemark_doctor_t0ken`.`hours`;

SELECT ts, k, n, total FROM `tidemark_doctor_t0ken`.`minutes`;

SELECT date_trunc(ts, 'minute') AS t, k, count(*) AS n, sum(v) AS total FROM `tidemark_doctor_t0ken`.`t46` GROUP BY 1, 2;

SELECT ts, k, n, total FROM `tidemark_doctor_t0ken`.`hours`;

SELECT date_trunc(ts, 'hour') AS t, k, count(*) AS n, sum(v) AS total FROM `tidemark_doctor_t0ken`.`t46` GROUP BY 1, 2;

SELECT mean, most, newest, kinds, middle, usual FROM `tidemark_doctor_t0ken`.`minutes` WHERE k = 'a';

INSERT INTO `tidemark_doctor_t0ken`.`t46` WITH LABEL t48 (id, ts, k, v, seq) VALUES (7, '2027-01-15 08:00:00', 'a', 1, 1), (8, '2027-01-15 08:00:00', NULL, 4, 1);

DELETE FROM `tidemark_doctor_t0ken`.`t46` WHERE id = 6;

DROP DATABASE IF EXISTS `tidemark_doctor_t0ken` FORCE;
