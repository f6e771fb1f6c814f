name: "{{name}}"
storage: warehouse
configuration:
  landing: landing/orders
environments:
  dev:
    storage: dev-warehouse
