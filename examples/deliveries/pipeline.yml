name: deliveries
configuration:
  day: "2026-06-30"
