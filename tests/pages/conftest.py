import pytest


@pytest.fixture
def chat(server, thread, visit):
    return visit(server, f"/threads/{thread.id}")
