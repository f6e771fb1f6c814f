CREATE MATERIALIZED VIEW dim_customers AS
SELECT * FROM read_files('landing/customers.csv', schema => 'user_id STRING, country STRING');

CREATE MATERIALIZED VIEW gold_user_totals AS
SELECT user_id, sum(amount) AS total, count(*) AS events
FROM silver_events
GROUP BY user_id;
