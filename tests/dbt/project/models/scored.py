def model(dbt, session):
    return dbt.ref("orders").project("id, total * 2 as score")
