select 1 as id, 'DE' as country, 'a' as "Odd|*name*_"
