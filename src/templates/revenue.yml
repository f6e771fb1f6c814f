# `pipelines test` runs these in a scratch warehouse.
orders without a positive amount do not count:
  given:
    landing/orders: |
      order_id,amount,placed_at
      1,10.00,2026-05-23 09:00:00
      2,-3.00,2026-05-23 10:00:00
  expect:
    daily_revenue: |
      day,revenue,orders
      2026-05-23,10.00,1
  counts:
    orders:
      positive_amount: {passed: 1, failed: 1}
