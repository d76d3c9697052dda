import contextlib

import pytest

from leadhand.documents.reader import Documents
from tests.support.awaiting import awaited


@pytest.fixture(scope="session")
def read():
    with contextlib.closing(Documents()) as documents:
        yield lambda data, name, **options: awaited(documents.read(data, name, **options))
