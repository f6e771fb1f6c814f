CREATE MATERIALIZED VIEW zones AS
SELECT * FROM read_files('landing/zones.csv', schema => 'zone_id STRING, zone STRING, time_zone STRING');

-- A price that is no number becomes NULL, and the expectation below drops its row.
CREATE TEMPORARY VIEW nightly_orders (
  CONSTRAINT has_zone EXPECT (zone_id IS NOT NULL) ON VIOLATION DROP ROW,
  CONSTRAINT has_price EXPECT (price IS NOT NULL) ON VIOLATION DROP ROW
) AS
SELECT DISTINCT *
FROM read_files('landing/orders/${day}.csv', mode => 'PERMISSIVE',
  schema => 'order_id BIGINT, order_date DATE, zone_id STRING, price DECIMAL(8,2), promised_local TIMESTAMP, delivered_utc TIMESTAMP');

CREATE STREAMING TABLE zone_lateness
PARTITIONED BY (order_date)
COMMENT 'Orders and their late share, by day and zone';

-- The promise is in the zone's own time, and the delivery in UTC.
CREATE FLOW nightly AS
INSERT INTO zone_lateness BY NAME REPLACE WHERE order_date = DATE '${day}'
SELECT order_date, zone, count(*) AS orders,
       count_if(delivered_utc > to_utc_timestamp(promised_local, time_zone)) AS late_orders,
       round(late_orders / orders, 2) AS late_share
FROM nightly_orders JOIN zones USING (zone_id)
WHERE order_date = DATE '${day}'
GROUP BY order_date, zone;
