import pytest
import sqlalchemy as sa

from orchestrator.history import database, schema


@pytest.mark.slow
@pytest.mark.parametrize("db", ["postgres"], indirect=True)
def test_no_prepared_statement_is_left_for_a_poolers_next_client(db):
    """PgBouncer hands the server's connection on, and the next client would use the same names."""
    with database.transaction(db, write=True, create=True) as connection:
        for number in range(10):
            connection.execute(sa.select(schema.points).where(schema.points.c.id == number))
        assert connection.exec_driver_sql("SELECT name FROM pg_prepared_statements").all() == []
