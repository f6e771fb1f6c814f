name: rust
configuration:
  trouble: none
