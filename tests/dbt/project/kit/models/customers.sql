select 1 as kit_id
