CREATE OR REPLACE TABLE changes AS
SELECT account_id, lsn, op, email, tier, region, balance, changed_at FROM 'landing/*/*.parquet';

CREATE OR REPLACE TABLE accounts AS
SELECT * EXCLUDE (op)
FROM (FROM changes QUALIFY row_number() OVER (PARTITION BY account_id ORDER BY lsn DESC) = 1) WHERE op <> 'D';

CREATE OR REPLACE TABLE tier_history AS
WITH turns AS (
  SELECT account_id, tier, region, lsn, op FROM changes
  WINDOW by_lsn AS (PARTITION BY account_id ORDER BY lsn)
  QUALIFY op IS DISTINCT FROM lag(op) OVER by_lsn
       OR tier IS DISTINCT FROM lag(tier) OVER by_lsn OR region IS DISTINCT FROM lag(region) OVER by_lsn
)
SELECT * EXCLUDE (op) FROM (
  SELECT account_id, tier, region, op, lsn AS __START_AT, lead(lsn) OVER (PARTITION BY account_id ORDER BY lsn) AS __END_AT
  FROM turns)
WHERE op <> 'D';

CREATE OR REPLACE TABLE balances AS
SELECT region, tier, count(*) AS accounts, sum(balance) AS balance FROM accounts GROUP BY ALL;
