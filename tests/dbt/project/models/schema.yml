version: 2
sources:
  - name: till
    schema: main
    description: What the tills send.
    meta: {owner: retail}
    tags: [raw]
    tables:
      - name: receipts
        identifier: countries
        description: One row for each receipt.
        columns:
          - name: code
            data_tests: [not_null]
seeds:
  - name: countries
    description: ISO codes.
models:
  - name: customers
    description: |
      One row for each **customer**.

      - See [the guide](https://example.com/guide).
    config:
      meta: {owner: analytics}
    columns:
      - name: id
        description: The *key*.
        data_tests: [unique, not_null]
      - name: COUNTRY
        description: |
          Either `DE` | `KE`.
          Never null.

          From the seed.
        data_tests:
          - accepted_values:
              arguments: {values: [DE, KE]}
      - name: planned
        data_type: date
        description: Not built yet.
  - name: orders
    description: One row for each order.
    latest_version: 2
    columns:
      - name: customer_id
        data_tests:
          - relationships:
              arguments: {to: "ref('shop', 'customers')", field: id}
    versions:
      - v: 1
      - v: 2
