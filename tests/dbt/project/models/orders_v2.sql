-- depends_on: {{ source('till', 'receipts') }}
select 1 as id, id as customer_id, 2.5 as total from {{ ref('shop', 'customers') }}
