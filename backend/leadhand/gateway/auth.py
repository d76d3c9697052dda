"""Who may reach the app: the key or its cookie, from a known host, with no other site behind the request."""

import hashlib
import hmac
import ipaddress
import os
import re
import secrets
from http import HTTPStatus
from pathlib import Path

from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from leadhand.gateway.pages.templates import page
from leadhand.settings import Settings

_PAGE = re.compile(r"/|/settings|/threads/[\w-]+")
COOKIE_SECONDS = 30 * 24 * 3600


def access_key(settings: Settings) -> str:
    return settings.api_key or kept_secret(settings.data_dir / "api_key", secrets.token_urlsafe(32))


def kept_secret(file: Path, fresh: str) -> str:
    """One made on the first start, and kept where only this user can read it."""
    if not file.exists() or not file.read_text().strip():
        with os.fdopen(os.open(file, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w") as stream:
            stream.write(fresh)
    return file.read_text().strip()


class Access:
    """ASGI middleware, so that a new route is closed unless it is opened here."""

    def __init__(self, app: ASGIApp, settings: Settings, key: str) -> None:
        self._app, self._key = app, key
        self._names = {"localhost", settings.host.lower(), *(name.lower() for name in settings.allowed_hosts)}
        self._cookie = hmac.new(key.encode(), b"browser", hashlib.sha256).hexdigest()
        self._cookie_name = f"leadhand_{settings.port}"  # browsers share cookies between ports

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        answer = self._intercept(Request(scope)) if scope["type"] == "http" else None
        await (answer or self._app)(scope, receive, send)

    def _intercept(self, request: Request) -> Response | None:
        path, host = request.scope["path"], request.headers.get("host", "").lower()
        if path == "/health":
            return None
        if not self._knows(host):
            return _refuse(HTTPStatus.BAD_REQUEST, "Unknown Host. To serve this name, add it to allowed_hosts.")
        if (origin := request.headers.get("origin")) and origin.lower().partition("://")[2] != host:
            return _refuse(HTTPStatus.FORBIDDEN, "The request's Origin is another site.")
        if path.startswith("/static/"):
            return None
        if _PAGE.fullmatch(path) and _same(request.query_params.get("token", "").strip(), self._key):
            response = RedirectResponse(path, HTTPStatus.SEE_OTHER)
            secure = request.url.scheme == "https"
            response.set_cookie(self._cookie_name, self._cookie, COOKIE_SECONDS, httponly=True, secure=secure)
            return response
        if self._is_signed_in(request):
            return None
        if path.startswith("/api/") or request.method != "GET" or "hx-request" in request.headers:
            message = "The key is missing or wrong. Send it as x-api-key or a Bearer token, or sign in again."
            return _refuse(HTTPStatus.UNAUTHORIZED, message)
        return page(
            request,
            "sign_in.html",
            HTTPStatus.UNAUTHORIZED,
            wrong="token" in request.query_params,
            path=path if _PAGE.fullmatch(path) else "/",
        )

    def _is_signed_in(self, request: Request) -> bool:
        scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
        return (
            _same(request.headers.get("x-api-key", ""), self._key)
            or (scheme.lower() == "bearer" and _same(bearer.strip(), self._key))
            or _same(request.cookies.get(self._cookie_name, ""), self._cookie)
        )

    def _knows(self, host: str) -> bool:
        """Names are checked because a site can point its own name at this machine. It cannot do so with an address."""
        name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
        try:
            return name in self._names or bool(ipaddress.ip_address(name))
        except ValueError:
            return False


def _same(given: str, expected: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), expected.encode())


def _refuse(status: int, message: str) -> Response:
    return JSONResponse({"detail": message}, status)
