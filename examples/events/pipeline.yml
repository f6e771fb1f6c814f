name: events
configuration:
  kafka: localhost:9092
