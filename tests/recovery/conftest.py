import pytest


@pytest.fixture
def in_process(model, monkeypatch):
    """Points a Leadhand that the test opens in its own process at the scripted model."""
    for name, value in model.variables.items():
        monkeypatch.setenv(name, value)
