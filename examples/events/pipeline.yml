name: events
configuration:
  landing: landing/events
