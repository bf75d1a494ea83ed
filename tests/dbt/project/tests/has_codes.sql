select * from {{ ref('countries') }} where code is null
