{{ config(materialized='table', tags=['core', 'daily']) }}
-- ```not a fence``` and *no* _emphasis_
select id as "ID", country, [1, 2] as scores, {'a_b': 1} as "__raw__"
from {{ ref('cleaned') }}
join {{ ref('countries') }} on code = country
/*
````
*/
