lateness is judged in the time of the zone:
  given:
    landing/zones.csv: {file: ../landing/zones.csv}
    landing/orders/2026-06-30.csv: |
      order_id,order_date,zone_id,price,promised_local,delivered_utc
      1,2026-06-30,Z1,10.00,2026-06-30 12:00:00,2026-06-30 10:30:00
      2,2026-06-30,Z2,10.00,2026-06-30 12:00:00,2026-06-30 10:30:00
      3,2026-06-30,Z2,n/a,2026-06-30 12:00:00,2026-06-30 10:30:00
  expect:
    zone_lateness: |
      zone,orders,late_orders
      Centre,1,1
      Harbour,1,0
  counts:
    zone_lateness:
      has_price: {passed: 2, failed: 1}

a later day leaves the earlier one alone:
  configuration: {day: "2026-06-29"}
  given:
    zones: |
      zone_id,zone,time_zone
      Z1,Centre,UTC
    nightly_orders: |
      order_date,zone_id
      2026-06-29,Z1
      2026-06-30,Z1
  then:
    configuration: {day: "2026-06-30"}
    expect:
      zone_lateness: |
        order_date,orders
        2026-06-29,1
        2026-06-30,1
