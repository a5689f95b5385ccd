"""Run by Alembic, inside the transaction that `Store` has opened."""

from alembic import context

from wearwire.store.database import VERSION_TABLE

context.configure(connection=context.config.attributes["connection"], version_table=VERSION_TABLE)
context.run_migrations()
