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
PROPERTIES ("enable_unique_key_merge_on_write" = "true", "function_column.sequence_col" = "tidemark_epoch");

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
PROPERTIES ("enable_unique_key_merge_on_write" = "true", "function_column.sequence_col" = "tidemark_epoch");
