import contextlib

import pytest

from tests.operations.collector import Collector


@pytest.fixture
def collector():
    with contextlib.closing(Collector()) as collector:
        yield collector
