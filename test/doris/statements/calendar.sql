CREATE TABLE IF NOT EXISTS `dw`.`totals` (
  `ms` DATETIME NOT NULL,
  `k` VARCHAR(16) NULL,
  `n` BIGINT NULL,
  `tidemark_epoch` BIGINT NOT NULL
)
UNIQUE KEY (`ms`, `k`)
AUTO PARTITION BY RANGE (date_trunc(`ms`, 'month')) ()
DISTRIBUTED BY HASH (`ms`) BUCKETS 4
PROPERTIES ("enable_unique_key_merge_on_write" = "true", "function_column.sequence_col" = "tidemark_epoch");

CREATE TABLE IF NOT EXISTS `dw`.`days` (
  `ms` DATE NOT NULL,
  `k` VARCHAR(16) NULL,
  `n` BIGINT NULL,
  `tidemark_epoch` BIGINT NOT NULL
)
UNIQUE KEY (`ms`, `k`)
AUTO PARTITION BY RANGE (date_trunc(`ms`, 'year')) ()
DISTRIBUTED BY HASH (`ms`) BUCKETS 4
PROPERTIES ("enable_unique_key_merge_on_write" = "true", "function_column.sequence_col" = "tidemark_epoch");

CREATE TABLE IF NOT EXISTS `dw`.`months` (
  `ms` DATETIME NOT NULL,
  `k` VARCHAR(16) NULL,
  `n` BIGINT NULL,
  `tidemark_epoch` BIGINT NOT NULL
)
UNIQUE KEY (`ms`, `k`)
DISTRIBUTED BY HASH (`ms`) BUCKETS 4
PROPERTIES ("enable_unique_key_merge_on_write" = "true", "function_column.sequence_col" = "tidemark_epoch");

CREATE TABLE IF NOT EXISTS `dw`.`ever` (
  `k` VARCHAR(16) NULL,
  `n` BIGINT NULL,
  `tidemark_epoch` BIGINT NOT NULL
)
UNIQUE KEY (`k`)
DISTRIBUTED BY HASH (`k`) BUCKETS 4
PROPERTIES ("enable_unique_key_merge_on_write" = "true", "function_column.sequence_col" = "tidemark_epoch");
