CREATE STREAMING TABLE changes AS
SELECT account_id, lsn, op, email, tier, region, balance, changed_at FROM STREAM parquet.`landing`;

CREATE FLOW apply_latest AS
AUTO CDC INTO accounts FROM STREAM(changes)
KEYS (account_id) APPLY AS DELETE WHEN op = 'D' SEQUENCE BY lsn COLUMNS * EXCEPT (op);

CREATE FLOW apply_history AS
AUTO CDC INTO tier_history FROM STREAM(changes)
KEYS (account_id) APPLY AS DELETE WHEN op = 'D' SEQUENCE BY lsn COLUMNS (account_id, tier, region) STORED AS SCD TYPE 2;

CREATE MATERIALIZED VIEW balances AS
SELECT region, tier, count(*) AS accounts, sum(balance) AS balance FROM accounts GROUP BY region, tier;
