"""Alembic's entry point. `tagmate.store.migrate` supplies the connection."""

from alembic import context

context.configure(**context.config.attributes)
with context.begin_transaction():
    context.run_migrations()
