"""The database. One thread writes, and commits together whatever has piled up meanwhile."""

import queue
import threading
from concurrent.futures import Future
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import alembic.command
import alembic.config
import alembic.util
import filelock
import msgspec
import sqlalchemy as sa

from leadhand.errors import SetupError, StorageFailure
from leadhand.events import StoredEvent
from leadhand.store.schema import commits, threads

_decode = msgspec.json.Decoder(list[StoredEvent]).decode
_INSERT_COMMIT = commits.insert()
_UPDATE_THREAD = threads.update().where(threads.c.id == sa.bindparam("thread_id"))


class Listing(NamedTuple):
    id: str
    owner: str
    title: str
    working: bool
    asking: bool
    updated_at: float


@dataclass
class _Write:
    row: dict[str, Any]
    listing: Listing | None
    done: Future[None] = field(default_factory=Future)


class Database:
    def __init__(self, folder: Path) -> None:
        self._lock = filelock.FileLock(folder / "leadhand.lock", blocking=False, thread_local=False)
        try:
            self._lock.acquire()
        except filelock.Timeout:
            raise SetupError(f"Another Leadhand is using {folder}. Stop it, or pass another --data-dir.") from None
        self._engine = sa.create_engine(sa.URL.create("sqlite", database=str(folder / "leadhand.db")))
        sa.event.listen(self._engine, "connect", _configure_sqlite)
        self._migrate()
        self._writes: queue.SimpleQueue[_Write | None] = queue.SimpleQueue()
        self._writer = threading.Thread(target=self._write_until_closed, name="store", daemon=True)
        self._writer.start()

    def write(self, thread_id: str, first_seq: int, events: list[bytes], listing: Listing | None) -> Future[None]:
        """Save encoded events, and the thread's listing if it changed, all or nothing."""
        row = {"thread_id": thread_id, "first_seq": first_seq, "events": f"[{b','.join(events).decode()}]"}
        write = _Write(row, listing)
        self._writes.put(write)
        return write.done

    def read(self, thread_id: str) -> list[StoredEvent]:
        query = sa.select(commits.c.events).where(commits.c.thread_id == thread_id).order_by(commits.c.first_seq)
        return [event for (events,) in self._fetch(query) for event in _decode(events)]

    def listings(self, owner: str, limit: int, offset: int = 0) -> list[Listing]:
        query = threads.select().where(threads.c.owner == owner).order_by(threads.c.updated_at.desc())
        return [Listing(*row) for row in self._fetch(query.limit(limit).offset(offset))]

    def working_threads(self) -> list[str]:
        return [thread_id for (thread_id,) in self._fetch(sa.select(threads.c.id).where(threads.c.working))]

    def close(self) -> None:
        self._writes.put(None)
        self._writer.join()
        self._engine.dispose()
        self._lock.release()

    def _fetch(self, query: sa.Executable) -> list[Any]:
        with self._engine.connect() as connection:
            return list(connection.execute(query))

    def _migrate(self) -> None:
        config = alembic.config.Config()
        config.set_main_option("script_location", "leadhand.store:migrations")
        file = self._engine.url.database
        try:
            with self._engine.begin() as connection:
                connection.exec_driver_sql("BEGIN")  # sqlite3 would otherwise commit each CREATE by itself
                config.attributes["connection"] = connection
                alembic.command.upgrade(config, "head")
        except alembic.util.CommandError as error:
            raise SetupError(f"{file} was written by a newer Leadhand. Upgrade to open it.") from error
        except sa.exc.DBAPIError as error:
            raise SetupError(f"Cannot open {file}: {error.orig}.") from error

    def _write_until_closed(self) -> None:
        closing = False
        while not closing:
            waiting = [self._writes.get()]
            waiting += [self._writes.get() for _ in range(self._writes.qsize())]
            closing = None in waiting
            if writes := [write for write in waiting if write]:
                self._commit(writes)

    def _commit(self, writes: list[_Write]) -> None:
        listed = [(write.row["first_seq"] == 1, write.listing._asdict()) for write in writes if write.listing]
        try:
            with self._engine.begin() as connection:
                connection.execute(_INSERT_COMMIT, [write.row for write in writes])
                if created := [listing for is_new, listing in listed if is_new]:
                    connection.execute(threads.insert(), created)
                if changed := [{"thread_id": listing.pop("id"), **listing} for is_new, listing in listed if not is_new]:
                    connection.execute(_UPDATE_THREAD, changed)
        except Exception as error:  # noqa: BLE001 - if this thread died, every request would wait for ever
            cause = getattr(error, "orig", error)
            for write in writes:
                write.done.set_exception(StorageFailure(f"The conversation could not be saved: {cause}."))
        else:
            for write in writes:
                write.done.set_result(None)


def _configure_sqlite(connection: Any, _: object) -> None:
    connection.execute("PRAGMA journal_mode=WAL")
    connection.execute("PRAGMA synchronous=FULL")  # what was acknowledged survives a power cut too
