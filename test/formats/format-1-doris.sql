CREATE DATABASE IF NOT EXISTS `tidemark`;
CREATE TABLE e (ts DATETIME NOT NULL, k VARCHAR(8) NULL, v BIGINT NULL) DUPLICATE KEY (ts) DISTRIBUTED BY HASH (ts) BUCKETS 1 PROPERTIES ("replication_num" = "1");
CREATE TABLE IF NOT EXISTS `tidemark`.`jobs` (
  job_name VARCHAR(512) NOT NULL,
  part VARCHAR(16) NOT NULL,
  epoch_ms BIGINT NOT NULL,
  owner_id VARCHAR(64) NOT NULL,
  expires_s BIGINT NOT NULL,
  loads STRING NOT NULL,
  progress STRING NULL
)
UNIQUE KEY (`job_name`, `part`)
DISTRIBUTED BY HASH (`job_name`) BUCKETS 1
PROPERTIES ("enable_unique_key_merge_on_write" = "true", "function_column.sequence_col" = "epoch_ms", "replication_allocation" = "tag.location.default: 1");
CREATE TABLE IF NOT EXISTS `dw`.`e_1m` (
  `ts` DATETIME NOT NULL,
  `n` BIGINT NULL,
  `s` DECIMAL(38, 0) NULL,
  `tidemark_epoch` BIGINT NOT NULL
)
UNIQUE KEY (`ts`)
AUTO PARTITION BY RANGE (date_trunc(`ts`, 'month')) ()
DISTRIBUTED BY HASH (`ts`) BUCKETS 4
PROPERTIES ("enable_unique_key_merge_on_write" = "true", "function_column.sequence_col" = "tidemark_epoch", "replication_allocation" = "tag.location.default: 1");
CREATE TABLE IF NOT EXISTS `dw`.`e_1mo` (
  `ts` DATETIME NOT NULL,
  `n` BIGINT NULL,
  `s` DECIMAL(38, 0) NULL,
  `tidemark_epoch` BIGINT NOT NULL
)
UNIQUE KEY (`ts`)
DISTRIBUTED BY HASH (`ts`) BUCKETS 4
PROPERTIES ("enable_unique_key_merge_on_write" = "true", "function_column.sequence_col" = "tidemark_epoch", "replication_allocation" = "tag.location.default: 1");
CREATE VIEW IF NOT EXISTS `e_3m` AS
SELECT ends.t AS `ts`,
  coalesce(sum(finer.`n`), 0) AS `n`,
  sum(CAST(finer.`s` AS DECIMAL(38, 0))) AS `s`
FROM (SELECT DISTINCT `ts` AS t FROM `dw`.`e_1m`) ends
JOIN `dw`.`e_1m` finer ON finer.`ts` <= ends.t AND finer.`ts` > minutes_sub(ends.t, 3)
GROUP BY ends.t;
INSERT INTO e (ts, k, v) VALUES
('2025-03-10 09:59:00', 'a', '8'),
('2025-03-05 08:00:00', 'a', '4'),
('2025-03-01 08:00:00', 'a', '2');
INSERT INTO e_1m (ts, n, s, tidemark_epoch) VALUES
('2025-02-01 08:00:00', '1', '1', '1798544000096'),
('2025-03-01 08:00:00', '1', '2', '1798543999755'),
('2025-03-05 08:00:00', '1', '4', '1798543999412'),
('2025-03-10 09:59:00', '1', '8', '1798543998804');
INSERT INTO e_1mo (ts, n, s, tidemark_epoch) VALUES
('2025-02-01 00:00:00', '1', '1', '1798544000096'),
('2025-03-01 00:00:00', '3', '14', '1798543999755');
INSERT INTO tidemark.jobs (job_name, part, epoch_ms, owner_id, expires_s, loads, progress) VALUES
('e', 'holder', '1798544000649', '05936ad52022dfe1', '0', '[]', '{"format":1,"createdAt":1741600800000,"watermarks":{"tick":1741600860000,"hourly":1741600800000,"daily":1741600800000},"levels":{"e_1m":{"signature":{"key":"67ea5abcd19c2379","rows":"28a4ead6a0d2fb9f","measures":{"n":"count:fe44a8cccd89edae","s":"sum:00b5a9150ed42fce"},"columns":{"n":"BIGINT;","s":"DECIMAL(38, 0);"}},"owed":{},"anchor":1741600740000,"firstEnd":1738396860000,"first":1738396800000},"e_1mo":{"signature":{"key":"228e58984a0e7306","rows":"28a4ead6a0d2fb9f","measures":{"n":"count:fe44a8cccd89edae","s":"sum:00b5a9150ed42fce"},"columns":{"n":"BIGINT;","s":"DECIMAL(38, 0);"}},"owed":{},"anchor":1740787200000}},"counters":{"tick":{"success":2,"failure":0,"rowsWritten":2,"repairedRows":0,"last":{"outcome":"success","at":1741600860000,"durationMs":215},"lastSuccessAt":1741600860000},"backfill":{"success":1,"failure":0,"rowsWritten":6,"repairedRows":0,"last":{"outcome":"success","at":1741600800000,"durationMs":1214},"lastSuccessAt":1741600800000}},"passes":[{"kind":"tick","outcome":"success","at":1741600860000,"span":{"from":1741600440000,"to":1741600920000},"rowsWritten":0,"durationMs":215},{"kind":"backfill","outcome":"success","at":1741600800000,"span":{"from":1738396800000,"to":1741600500000},"rowsWritten":6,"durationMs":1214},{"kind":"tick","outcome":"success","at":1741600800000,"span":{"from":1741600500000,"to":1741600860000},"rowsWritten":2,"durationMs":670}],"views":{"e_3m":"1e561a7ac79f0d45"},"firstEnd":1738396860000,"firstRow":1740816000000,"horizon":1740816060000}');
