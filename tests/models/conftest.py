import contextlib

import pytest

from leadhand.models.registry import Models
from leadhand.models.reply import reply_in
from leadhand.settings import Settings
from tests.models.helpers import PNG
from tests.support.awaiting import awaited
from tests.support.canned import Canned


class Client:
    """A real registry in this process. Each use is on a new event loop."""

    def __init__(self, model="openai:canned", **settings):
        self.models = Models(Settings(model=model, **settings))

    def run(self, work):
        async def use():
            try:
                return await work(self.models.get(None))
            finally:
                await self.models.close_on_this_loop()

        return awaited(use())

    def ask(self, history="Hello.", **options):
        return reply_in(self.run(lambda model: model.ainvoke(history, **options)))


@pytest.fixture
def api():
    with contextlib.closing(Canned()) as canned:
        yield canned


@pytest.fixture
def client(api, monkeypatch):
    """Makes clients for which every provider is the canned server."""
    for name in ("OPENAI", "DEEPSEEK", "ANTHROPIC", "GOOGLE_GEMINI"):
        monkeypatch.setenv(f"{name}_BASE_URL", api.url)
    for name in ("OPENAI", "DEEPSEEK", "ANTHROPIC", "GOOGLE"):
        monkeypatch.setenv(f"{name}_API_KEY", "unused")
    return Client


@pytest.fixture
def picture(tmp_path):
    (tmp_path / "chart.png").write_bytes(PNG)
    return tmp_path / "chart.png"
