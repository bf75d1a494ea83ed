{% snapshot history %}
{{ config(unique_key='id', strategy='check', check_cols=['country']) }}
select id, country from {{ ref('stg_customers') }}
{% endsnapshot %}
