CREATE TABLE IF NOT EXISTS `dw`.`totals` (
  `ts` DATETIME NOT NULL,
  `k` VARCHAR(65533) NULL,
  `n` BIGINT NULL,
  `tidemark_epoch` BIGINT NOT NULL
)
UNIQUE KEY (`ts`, `k`)
AUTO PARTITION BY RANGE (date_trunc(`ts`, 'month')) ()
DISTRIBUTED BY HASH (`ts`) BUCKETS 4
PROPERTIES ("enable_unique_key_merge_on_write" = "true", "function_column.sequence_col" = "tidemark_epoch");
