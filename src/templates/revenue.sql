CREATE MATERIALIZED VIEW daily_revenue AS
SELECT CAST(placed_at AS DATE) AS day, sum(amount) AS revenue, count(*) AS orders
FROM orders
GROUP BY ALL;
