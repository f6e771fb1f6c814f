-- A database's change feed of $rows events in 20 Parquet files, about five for each account.
-- Events arrive out of order, 2% are deletes, and 1% are sent twice.
COPY (
  WITH event AS (
    SELECT CASE WHEN range % 100 = 99 THEN range - 1 ELSE range END AS lsn, range AS arrival FROM range($rows)
  ), keyed AS (
    SELECT *, (hash(lsn, 1) % (lsn // 4 + 1000)::UBIGINT)::BIGINT AS account_id, hash(lsn, 2) AS h FROM event
  )
  SELECT account_id, lsn, CASE WHEN h % 50 = 0 THEN 'D' ELSE 'U' END AS op,
         'owner' || hash(account_id, 3) % 10000000 || '@example.com' AS email,
         ['free', 'plus', 'team', 'enterprise'][1 + (hash(account_id, lsn // 3000000) % 4)::INT] AS tier,
         'Region ' || hash(account_id, 4) % 40 AS region,
         ((h >> 8) % 10000000 / 100)::DECIMAL(12, 2) AS balance,
         TIMESTAMPTZ '2026-01-01 00:00:00+00' + to_seconds(lsn) AS changed_at,
         least(19, (arrival + (hash(arrival) % 200000)::BIGINT) * 20 // $rows) AS batch
  FROM keyed
) TO 'landing' (FORMAT parquet, PARTITION_BY batch);
