CREATE STREAMING TABLE trips AS
SELECT * EXCEPT (month) FROM STREAM read_files('landing/trips', format => 'csv', schema => '
  trip_id BIGINT, driver_id BIGINT, rider_id STRING, pickup_zone INT, dropoff_zone INT, started_at TIMESTAMP,
  ended_at TIMESTAMP, paid_on DATE, fare DECIMAL(10, 2), tip DECIMAL(10, 2), tolls DECIMAL(10, 2), tax DECIMAL(10, 2),
  discount DECIMAL(10, 2), distance_km DOUBLE, pickup_lat DOUBLE, pickup_lon DOUBLE, dropoff_lat DOUBLE, dropoff_lon DOUBLE,
  passengers INT, rating INT, bags INT, wait_seconds INT, top_speed INT, stops INT, payment STRING, status STRING,
  product STRING, platform STRING, app_version STRING, currency STRING, promo_code STRING, weather STRING, shared BOOLEAN,
  scheduled BOOLEAN, disputed BOOLEAN, payment_token STRING, plate STRING, pickup_address STRING, dropoff_address STRING, note STRING,
  month INT');

CREATE MATERIALIZED VIEW drivers AS
SELECT * FROM read_files('landing/drivers.csv', format => 'csv', schema => 'driver_id BIGINT, driver_name STRING, fleet STRING');

CREATE MATERIALIZED VIEW zones AS
SELECT * FROM read_files('landing/zones.csv', format => 'csv', schema => 'zone_id INT, zone_name STRING, borough STRING');

CREATE MATERIALIZED VIEW enriched_trips AS
SELECT t.trip_id, t.driver_id, d.fleet, t.rider_id, p.borough AS from_borough, q.borough AS to_borough, p.zone_name AS from_zone,
       t.started_at, t.ended_at, t.fare + t.tip + t.tolls + t.tax - coalesce(t.discount, 0) AS total, t.rating, t.product
FROM trips t
JOIN drivers d ON t.driver_id = d.driver_id
JOIN zones p ON t.pickup_zone = p.zone_id
JOIN zones q ON t.dropoff_zone = q.zone_id
WHERE t.status = 'completed';

CREATE MATERIALIZED VIEW driver_timeline AS
SELECT trip_id, driver_id, started_at,
       lag(ended_at) OVER (PARTITION BY driver_id ORDER BY started_at, trip_id) AS previous_end,
       sum(total) OVER (PARTITION BY driver_id ORDER BY started_at, trip_id ROWS UNBOUNDED PRECEDING) AS earned_so_far,
       max(total) OVER (PARTITION BY driver_id ORDER BY started_at, trip_id ROWS 9 PRECEDING) AS best_of_last_ten
FROM enriched_trips;

CREATE MATERIALIZED VIEW rider_share AS
SELECT trip_id, rider_id, total, sum(total) OVER (PARTITION BY rider_id) AS rider_total,
       rank() OVER (PARTITION BY rider_id ORDER BY total DESC) AS place
FROM enriched_trips;

CREATE MATERIALIZED VIEW best_trips AS
SELECT from_zone, day, trip_id, total, place FROM (
  SELECT from_zone, CAST(started_at AS DATE) AS day, trip_id, total,
         row_number() OVER (PARTITION BY from_zone, CAST(started_at AS DATE) ORDER BY total DESC, trip_id) AS place
  FROM enriched_trips)
WHERE place <= 3;

CREATE MATERIALIZED VIEW fleet_routes AS
SELECT fleet, from_borough, to_borough, count(*) AS trips, count(DISTINCT rider_id) AS riders, sum(total) AS revenue,
       avg(rating) AS rating
FROM enriched_trips GROUP BY fleet, from_borough, to_borough;
