import asyncio
import os
import socket
import ssl
import subprocess

import pytest

from leadhand.settings import Settings
from leadhand.web.client import Web
from tests.support.sites import Site


@pytest.fixture(autouse=True)
def environment(monkeypatch):
    for name in list(os.environ):
        if name.upper().endswith(("_PROXY", "_API_KEY", "_BASE_URL", "SEARXNG_URL")):
            monkeypatch.delenv(name)

    def set_variables(**variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)

    return set_variables


@pytest.fixture(autouse=True)
def names(monkeypatch):
    """The only names that exist. Each look-up takes the next of a name's addresses, and the last one stays."""
    known, real = {"localhost": ["127.0.0.1"], "127.0.0.1": ["127.0.0.1"]}, socket.getaddrinfo

    def look_up(host, *arguments, **options):
        if not (answers := known.get(host)):
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
        return real(answers.pop(0) if len(answers) > 1 else answers[0], *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    return known


@pytest.fixture
def site():
    with Site() as site:
        yield site


@pytest.fixture
def other():
    with Site() as site:
        yield site


@pytest.fixture(scope="session")
def certificate(tmp_path_factory):
    file = tmp_path_factory.mktemp("tls") / "site.pem"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=site.test"
    files = ["-addext", "subjectAltName=DNS:site.test,DNS:localhost", "-keyout", file.with_suffix(".key"), "-out", file]
    subprocess.run([*command.split(), *files], check=True, capture_output=True)
    return file


@pytest.fixture
def secure_site(certificate, environment, names):
    environment(SSL_CERT_FILE=str(certificate))
    names["site.test"] = ["127.0.0.1"]
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, certificate.with_suffix(".key"))
    with Site(context) as site:
        yield site


@pytest.fixture
def runner():
    with asyncio.Runner() as runner:
        yield runner


@pytest.fixture
def run(runner):
    return runner.run


@pytest.fixture
def web(run):
    made = []

    def make(*private_hosts, **settings):
        made.append(Web(Settings(private_hosts=list(private_hosts), **settings)))
        return made[-1]

    yield make
    for each in made:
        run(each.close_on_this_loop())
