"""The tables. `commits` is the truth; the others index it, in the same transaction."""

from sqlalchemy import JSON, Boolean, Column, Double, Index, Integer, MetaData, String, Table, Text

REVISION = "3"  # of the migration that leads to these
metadata = MetaData()

threads = Table(
    "threads",
    metadata,
    Column("id", String(36), primary_key=True),
    Column("owner", Text, nullable=False),
    Column("title", Text, nullable=False),
    Column("working", Boolean, nullable=False),
    Column("asking", Boolean, nullable=False),
    Column("updated_at", Double, nullable=False),
    Column("created_at", Double, nullable=False),
    Column("status", Text, nullable=False),
    Column("metadata", JSON, nullable=False),
    Column("has_errands", Boolean, nullable=False),
    Index("threads_by_owner", "owner", "updated_at"),
    Index("threads_by_working", "working"),
    Index("threads_by_errands", "has_errands"),
)

# A row is a JSON list of the events saved together. sqlite3 gives up the GIL for each row that it writes,
# and under load waits milliseconds to get it back, so a row per event would be the bottleneck.
commits = Table(
    "commits",
    metadata,
    Column("thread_id", String(36), primary_key=True),
    Column("first_seq", Integer, primary_key=True, autoincrement=False),
    Column("events", Text, nullable=False),
)

passages = Table(
    "passages",
    metadata,
    Column("thread_id", String(36), nullable=False),
    Column("seq", Integer, nullable=False),  # of the commit's last event; 0 for the title
    Column("folded", Text, nullable=False),
    Column("text", Text, nullable=False),
    Index("passages_by_thread", "thread_id", "seq"),
)
