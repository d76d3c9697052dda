"""The live tree. Outside text reaches rich only as `Text`, which is never read as markup."""

import time
from collections import Counter

from rich.console import Console, Group
from rich.live import Live
from rich.table import Table
from rich.text import Text

from leadhand.library import Event
from leadhand.terminal.progress import Lines, Row, one_line, plain

# In the order in which rows get a place on a screen too short for all.
MARKS = {
    "waiting": ("?", "magenta"),
    "running": ("●", "cyan"),
    "failed": ("✗", "red"),
    "timed out": ("✗", "red"),
    "partial": ("!", "yellow"),
    "queued": ("○", "dim"),
    "cancelled": ("-", "yellow"),
    "completed": ("✓", "green"),
}
NARROW = 60


class Tree(Lines):
    def __init__(self) -> None:
        super().__init__()
        self._console = Console(stderr=True)
        self._live: Live | None = None

    def show(self, event: Event) -> None:
        super().show(event)
        if not self._live:
            self._live = Live(console=self._console, get_renderable=self._draw, refresh_per_second=8)
            self._live.start()

    def stop(self, keep: bool = False) -> None:
        if self._live:
            self._live.transient = not keep
            self._live.stop()
            self._live = None

    def say(self, text: str) -> None:
        self._console.print(Text(plain(text)), soft_wrap=True)

    def step(self, row: Row, words: str, is_trouble: bool = False) -> None:
        if is_trouble:  # it stays above the tree, in full
            self.say(f"{row.name}: {one_line(words)}")

    def _draw(self) -> Group:
        rows, (width, height) = list(self.rows.values()), self._console.size  # a copy: this is rich's own thread
        shown = _most_telling(rows, room=max(1, height - 3))
        places = {row: place for place, row in enumerate(rows)}
        names = {row: Text("  " * len(row.lineage) + row.name) for row in shown}
        table = Table.grid(padding=(0, 1), expand=True)
        table.add_column(width=1)
        table.add_column(no_wrap=True, width=min(width * 2 // 5, max(name.cell_len for name in names.values())))
        table.add_column(no_wrap=True, ratio=1)
        table.add_column(no_wrap=True, justify="right", style="dim")
        for row in sorted(shown, key=lambda row: [places[each] for each in (*row.lineage, row)]):
            mark, colour = MARKS[row.status]
            doing = Text.assemble((f"{row.status} " * (width >= NARROW), colour), (one_line(row.activity), "dim"))
            seconds = f"{(row.ended or time.monotonic()) - row.began:3.0f}s" * (row.status != "queued")
            tokens = f"{row.tokens:,} tokens " * (width >= NARROW and row.tokens > 0)
            table.add_row(Text(mark, colour), names[row], doing, Text(tokens + seconds))
        tally = [f"{count} {status}" for status, count in Counter(row.status for row in rows[1:]).items()]
        tally += [f"{len(rows) - len(shown)} not shown"] * (len(rows) > len(shown))
        summary = ", ".join([*tally, f"{sum(row.tokens for row in rows):,} tokens"])
        return Group(table, Text(summary, "dim", no_wrap=True, overflow="ellipsis"))


def _most_telling(rows: list[Row], room: int) -> set[Row]:
    shown, order = {rows[0]}, list(MARKS)
    for row in sorted(rows, key=lambda row: order.index(row.status)):
        if len(more := shown.union(row.lineage, [row])) <= room:
            shown = more
    return shown
