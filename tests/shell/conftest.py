import contextlib

import pytest

from tests.support.processes import Server
from tests.support.sites import Site


@pytest.fixture(scope="package")
def allowed_site():
    with Site() as site:
        yield site


@pytest.fixture(scope="package", params=["bubblewrap", "landlock"])
def shared_server(request, tmp_path_factory, shared_model, allowed_site):
    """Takes the place of the usual one, so that each test here runs under each kind of isolation."""
    config = f'sandbox = "{request.param}"\nshell_memory_megabytes = 300\nprivate_hosts = ["{allowed_site.host}"]'
    variables = shared_model.variables | {"MYSQL_PWD": "hunter2", "HOME": str(tmp_path_factory.mktemp("home"))}
    with contextlib.closing(Server(tmp_path_factory.mktemp("server"), config, **variables)) as server:
        server.sandbox = request.param
        yield server
