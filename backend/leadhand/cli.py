"""The `leadhand` command."""

import argparse
import asyncio
import logging
import signal
import socket
import sys
from pathlib import Path
from urllib.parse import quote

from leadhand.app import open_leadhand
from leadhand.doctor import run_doctor
from leadhand.errors import LeadhandError, SetupError
from leadhand.gateway.auth import access_key
from leadhand.gateway.server import make_gateway, serve_http
from leadhand.settings import Settings, load_settings
from leadhand.telemetry.logs import start_logging
from leadhand.terminal import run_in_terminal
from leadhand.tuning import tune_process

INTERRUPTED = 130


def main() -> None:
    flags = _parser().parse_args()
    logging.basicConfig(format="%(levelname)s %(name)s: %(message)s")
    try:
        if flags.command == "serve":
            serve(load_settings(flags.config, host=flags.host, port=flags.port, data_dir=flags.data_dir))
        elif flags.command == "doctor":
            logging.disable(logging.WARNING)  # it reports them itself
            sys.exit(asyncio.run(run_doctor(flags.config, flags.data_dir)))
        else:
            with open_leadhand(load_settings(flags.config, data_dir=flags.data_dir)) as app:
                sys.exit(asyncio.run(run_in_terminal(app, flags.request, flags.file)))
    except LeadhandError as error:
        sys.exit(f"leadhand: {error}")
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)


def serve(settings: Settings) -> None:
    secrets = start_logging(settings)
    with _listen(settings) as listener, open_leadhand(settings) as app:
        key = access_key(settings)
        secrets.include(key, app.models)
        gateway = make_gateway(app, key)
        tune_process()
        app.manager.recover()
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(settings.host, settings.host)
        address = f"[{host}]:{settings.port}" if ":" in host else f"{host}:{settings.port}"
        print(f"Leadhand is running with {app.models.default}. Open\n\n    http://{address}/?token={quote(key)}\n")
        sys.stdout.flush()
        # uvicorn raises the signal again once it has stopped. Dying of it there would skip the last writes.
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
        serve_http(gateway, listener)


def _listen(settings: Settings) -> socket.socket:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        return socket.create_server((settings.host, settings.port), family=family, backlog=2048)
    except OSError as error:
        where = f"{settings.host} port {settings.port}"
        raise SetupError(f"Cannot listen on {where}: {error.strerror}. Pass another --port or --host.") from error


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="leadhand", description="A lead agent and its parallel subagents.")
    commands = parser.add_subparsers(dest="command", required=True)
    server = commands.add_parser("serve", help="start the web app and the API")
    server.add_argument("--host", help="default: 127.0.0.1")
    server.add_argument("--port", help="default: 2026")
    run = commands.add_parser("run", help="run one request and print its progress and answer")
    run.add_argument("request")
    run.add_argument("--file", type=Path, action="append", default=[], help="a file to upload; may be repeated")
    doctor = commands.add_parser("doctor", help="check the settings, the sandbox, MCP servers and the model")
    for command in (server, run, doctor):
        command.add_argument("--data-dir", help="where conversations and their files are kept")
        command.add_argument("--config", type=Path, help="default: leadhand.toml, if there is one")
    return parser
