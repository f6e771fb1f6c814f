name: "{{name}}"
storage: warehouse
configuration:
  landing: landing/orders
