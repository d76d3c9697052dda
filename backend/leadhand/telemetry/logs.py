"""Log lines for work, and the server's handler, which adds ids to every record and takes secrets out."""

import contextlib
import json
import logging
import os
import sys
import threading
from datetime import UTC, datetime
from queue import SimpleQueue
from typing import Any

from leadhand.settings import Settings
from leadhand.subagents.executor import current_turn
from leadhand.telemetry.secrets import Secrets
from leadhand.telemetry.work import Work, ids_of

MAX_UNWRITTEN = 10_000
FLUSH_SECONDS = 2
logger = logging.getLogger("leadhand")


def log_start(work: Work) -> None:
    logger.info("%s started", work.kind, extra={"leadhand": work.ids | {"name": work.name}})


def log_end(work: Work) -> None:
    if logger.isEnabledFor(level := logging.INFO if work.kind in ("run", "task") else logging.DEBUG):
        fields = {"name": work.name, "status": work.status, "reason": work.reason, "seconds": round(work.seconds, 3)}
        fields |= {"input_tokens": work.usage.input_tokens, "output_tokens": work.usage.output_tokens}
        logger.log(level, "%s ended", work.kind, extra={"leadhand": work.ids | fields})


def start_logging(settings: Settings) -> Secrets:
    """Take over the process's logging. Add to the result the secrets that are known only later."""
    is_text = settings.log_format == "text" or (settings.log_format == "auto" and sys.stderr.isatty())
    handler = _Handler(secrets := Secrets(settings), is_text)
    # A library can lower its own level, and then quotes whole requests.
    handler.addFilter(lambda record: record.levelno >= logging.WARNING or record.name.startswith("leadhand"))
    handler.setLevel(settings.log_level.upper())
    logger.setLevel(handler.level)
    logging.basicConfig(handlers=[handler], force=True)
    logging.captureWarnings(True)
    sys.excepthook = lambda _, error, __: logger.critical("Leadhand crashed", exc_info=error)
    threading.excepthook = lambda failure: logger.error("A thread crashed", exc_info=failure.exc_value)
    return secrets


class _Handler(logging.Handler):
    """A thread does the writing, so a stderr that nobody reads costs lines and stops no agent."""

    def __init__(self, secrets: Secrets, is_text: bool) -> None:
        super().__init__()
        self._secrets, self._is_text = secrets, is_text
        self._lines: SimpleQueue[str | None] = SimpleQueue()
        self._writer = threading.Thread(target=self._write, name="log", daemon=True)
        self._writer.start()

    def emit(self, record: logging.LogRecord) -> None:
        if self._lines.qsize() < MAX_UNWRITTEN:
            self._lines.put(self.format(record))

    def format(self, record: logging.LogRecord) -> str:
        try:
            message = record.getMessage()
        except Exception:  # noqa: BLE001 - logging would report this itself, with the arguments unredacted
            message = str(record.msg)
        turn = current_turn.get()()
        fields: dict[str, Any] = getattr(record, "leadhand", None) or (ids_of(turn.agent, turn.state) if turn else {})
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        message = self._secrets.redact(message)
        trace = self._secrets.redact(logging.Formatter().formatException(record.exc_info)) if record.exc_info else ""
        if self._is_text:
            pairs = "".join(f" {key}={value}" for key, value in fields.items() if value != "")
            return f"{time} {record.levelname} {record.name}: {message}{pairs}\n{trace}".rstrip()
        line = {"time": time, "level": record.levelname.lower(), "logger": record.name, "message": message, **fields}
        return json.dumps({key: value for key, value in (line | {"exception": trace}).items() if value != ""})

    def close(self) -> None:
        """Logging calls this at exit."""
        self._lines.put(None)
        self._writer.join(FLUSH_SECONDS)

    def _write(self) -> None:
        for line in iter(self._lines.get, None):
            with contextlib.suppress(OSError):  # not through sys.stderr, whose lock the interpreter needs at exit
                os.write(2, f"{line}\n".encode(errors="backslashreplace"))
