import pytest

from leadhand.models.local import LocalModel
from tests.local_model.mock_hub import MockHub
from tests.local_model.tiny_model import checkpoint


@pytest.fixture
def hub(monkeypatch, tmp_path):
    hub = MockHub()
    hub.repos["acme/tiny"] = checkpoint()
    monkeypatch.setenv("HF_ENDPOINT", hub.url)
    monkeypatch.setenv("HF_HOME", str(tmp_path / "hf"))
    for name in ("HF_HUB_CACHE", "HF_HUB_OFFLINE", "HF_TOKEN"):
        monkeypatch.delenv(name, raising=False)
    yield hub
    hub.stop()


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "models"


@pytest.fixture
def local(hub, folder):
    """Makes models that are closed when the test ends."""
    made = []

    def make(source="acme/tiny", context_tokens=1024):
        made.append(LocalModel(str(source), folder, context_tokens))
        return made[-1]

    yield make
    for model in made:
        model.close()
