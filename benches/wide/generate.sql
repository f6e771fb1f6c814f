-- Taxi trips as CSV with 40 columns: a fifth of $rows, in 12 files, and two tables to join them to.
COPY (
  WITH trip AS (SELECT range AS id, hash(range, 1) AS a, hash(range, 2) AS b, hash(range, 3) AS c FROM range($rows // 5))
  SELECT id AS trip_id, a % ($rows // 500) AS driver_id, 'R' || b % ($rows // 40) AS rider_id,
         (a >> 20) % 260 AS pickup_zone, (a >> 30) % 260 AS dropoff_zone,
         TIMESTAMP '2026-01-01' + to_seconds(id * 31536000 // ($rows // 5)) AS started_at,
         started_at + to_seconds(((b >> 20) % 3600)::BIGINT) AS ended_at,
         started_at::DATE + 7 AS paid_on,
         ((c % 9000 + 250) / 100)::DECIMAL(10, 2) AS fare, (((c >> 14) % 1500) / 100)::DECIMAL(10, 2) AS tip,
         (((c >> 26) % 4) * 2.75)::DECIMAL(10, 2) AS tolls, (((c >> 30) % 300) / 100)::DECIMAL(10, 2) AS tax,
         CASE WHEN (c >> 40) % 9 = 0 THEN (((c >> 44) % 800) / 100)::DECIMAL(10, 2) END AS discount,
         (b >> 32) % 40000 / 1000 AS distance_km,
         40.5 + (a >> 40) % 400000 / 1e6 AS pickup_lat, -74.2 + (b >> 40) % 500000 / 1e6 AS pickup_lon,
         40.5 + (c >> 40) % 400000 / 1e6 AS dropoff_lat, -74.2 + hash(id, 4) % 500000 / 1e6 AS dropoff_lon,
         1 + a % 5 AS passengers, CASE WHEN b % 3 > 0 THEN 1 + (b >> 8) % 5 END AS rating, c % 4 AS bags,
         (a >> 8) % 900 AS wait_seconds, (b >> 12) % 120 AS top_speed, (c >> 12) % 30 AS stops,
         ['card', 'cash', 'wallet', 'voucher'][1 + ((a >> 12) % 4)::INT] AS payment,
         ['completed', 'completed', 'completed', 'completed', 'cancelled'][1 + ((a >> 16) % 5)::INT] AS status,
         ['economy', 'comfort', 'van', 'executive'][1 + ((b >> 16) % 4)::INT] AS product,
         ['ios', 'android', 'web'][1 + ((c >> 16) % 3)::INT] AS platform, '7.' || a % 40 || '.' || b % 4 AS app_version,
         ['USD', 'EUR', 'GBP'][1 + ((c >> 20) % 3)::INT] AS currency,
         CASE WHEN c % 11 = 0 THEN 'PROMO' || b % 500 END AS promo_code,
         ['clear', 'rain', 'snow', 'fog'][1 + (hash(id // 5000) % 4)::INT] AS weather,
         a % 2 = 0 AS shared, b % 7 = 0 AS scheduled, c % 13 = 0 AS disputed,
         md5(id::VARCHAR) AS payment_token, 'V-' || hash(driver_id) % 99999 AS plate,
         (a >> 24) % 2000 || ' Main St, Unit ' || b % 40 AS pickup_address,
         (b >> 24) % 2000 || ' Park Ave, Floor ' || a % 30 AS dropoff_address,
         CASE WHEN a % 6 = 0 THEN 'Rider said "call on arrival", gate ' || c % 100 END AS note,
         month(started_at) AS month
  FROM trip
) TO 'landing/trips' (FORMAT csv, PARTITION_BY month);

COPY (SELECT range AS driver_id, 'Driver ' || range AS driver_name, 'Fleet ' || hash(range) % 50 AS fleet
      FROM range($rows // 500)) TO 'landing/drivers.csv';

COPY (SELECT range AS zone_id, 'Zone ' || range AS zone_name, 'Borough ' || range % 6 AS borough FROM range(260)) TO 'landing/zones.csv';
