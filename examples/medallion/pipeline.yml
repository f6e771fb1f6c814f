name: medallion
configuration:
  source_system: webshop
