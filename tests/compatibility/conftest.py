import pytest

from tests.compatibility.session import PLAYS


@pytest.fixture
def api(server, model):
    """The URL that clients are given, with the plays ready."""
    model.plays(**PLAYS)
    return f"{server.url}/api"
