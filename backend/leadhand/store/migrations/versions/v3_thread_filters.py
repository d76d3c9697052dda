"""What API clients filter threads by, and which threads have errands."""

import itertools

import msgspec
import sqlalchemy as sa
from alembic import op

from leadhand.events import StoredEvent
from leadhand.state.conversation import Conversation

revision = "3"
down_revision = "2"


def upgrade() -> None:
    columns: list[sa.Column[object]] = []
    for name, kind, default in (
        ("created_at", sa.Double, "0"),
        ("status", sa.Text, "idle"),
        ("metadata", sa.JSON, "{}"),
        ("has_errands", sa.Boolean, sa.false()),
    ):
        columns.append(sa.Column(name, kind, nullable=False, server_default=default))
        op.add_column("threads", columns[-1])
    op.create_index("threads_by_errands", "threads", ["has_errands"])

    threads = sa.table("threads", sa.column("id"), *(sa.column(each.name, each.type) for each in columns))
    commits = op.get_bind().execute(sa.text("SELECT thread_id, events FROM commits ORDER BY thread_id, first_seq"))
    for thread_id, rows in itertools.groupby(commits, lambda row: row.thread_id):
        state = Conversation(thread_id)
        for event in (event for row in rows for event in msgspec.json.decode(row.events, type=list[StoredEvent])):
            state.apply(event)
        known = {"created_at": state.lead.created_at, "status": state.status, "metadata": state.metadata}
        op.execute(threads.update().where(threads.c.id == thread_id).values(known))
