# What `tidemark dev --seed configs/seed.yaml` starts with. docs/development.md lists every field.
topics:
  - name: orders
    partitions: 6
    records:
      - key: order-1
        value: {item: kippers, quantity: 2}
        headers: {source: seed}
      - key: order-2
        value: {item: oysters, quantity: 12}
  - name: prices
    settings:
      cleanup.policy: compact
    records:
      - {key: kippers, value: "4.50"}
