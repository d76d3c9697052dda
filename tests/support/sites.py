"""Web sites and a keyless search service, on loopback."""

import contextlib
import html
import json
import threading
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, quote


@dataclass
class Request:
    method: str
    target: str
    headers: Message
    body: bytes

    @property
    def path(self):
        return self.target.partition("?")[0]

    @property
    def fields(self):
        """The query's fields, or those of a posted form."""
        return dict(parse_qsl(self.target.partition("?")[2] or self.body.decode()))


@dataclass
class Reply:
    """The body is text, bytes, a dict to send as JSON, or an iterator of bytes to stream."""

    body: object = ""
    status: int = 200
    headers: dict = field(default_factory=dict)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with contextlib.suppress(OSError):
            super().handle()

    def answer(self):
        request = Request(
            self.command, self.path, self.headers, self.rfile.read(int(self.headers["Content-Length"] or 0))
        )
        self.server.site.requests.append(request)
        reply = self.server.site.handlers.get(request.path, lambda request: Reply("Not found", 404))(request)
        body, headers = reply.body, {"Content-Type": "text/html; charset=utf-8"}
        if isinstance(body, dict):
            body, headers = json.dumps(body), {"Content-Type": "application/json"}
        body = body.encode() if isinstance(body, str) else body
        headers |= {"Content-Length": len(body)} if isinstance(body, bytes) else {"Connection": "close"}
        self.send_response(reply.status)
        for name, value in (headers | reply.headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.writelines([body] if isinstance(body, bytes) else body)

    do_GET = do_HEAD = do_POST = do_PUT = answer

    def log_message(self, *arguments):
        pass


class _Server(ThreadingHTTPServer):
    request_queue_size = 256


class Site:
    def __init__(self, tls=None, address="127.0.0.1"):
        self.requests, self.handlers = [], {}
        self._server = _Server((address, 0), _Handler)
        self._server.site = self
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.port = self._server.server_address[1]
        self.host = f"{address}:{self.port}"
        self.url = f"{'https' if tls else 'http'}://{self.host}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *error):
        self._server.shutdown()
        self._server.server_close()

    def handle(self, path, handler):
        """The handler takes a Request and gives a Reply. Like `page` and `redirect`, this returns the URL."""
        self.handlers[path] = handler
        return self.url + path

    def page(self, path, body, media_type=None, status=200, headers=None):
        headers = ({"Content-Type": media_type} if media_type else {}) | (headers or {})
        return self.handle(path, lambda request: Reply(body, status, headers))

    def redirect(self, path, location, status=302):
        return self.page(path, "", status=status, headers={"Location": location})


class KeylessSearch(Site):
    """Stands for DuckDuckGo and Wikipedia. Give `variables` to the server."""

    def __init__(self):
        super().__init__()
        self.is_blocked = False
        self.articles = {}  # Wikipedia's, as title: snippet
        self._hits = []
        self.variables = {
            "LEADHAND_SEARCH_PROVIDER": "keyless",
            "DUCKDUCKGO_BASE_URL": self.url,
            "WIKIPEDIA_BASE_URL": self.url,
        }
        self.handle("/html/", self.results)
        self.handle("/w/api.php", self._wikipedia)

    @property
    def queries(self):
        return [request.fields["q"] for request in self.requests if request.path == "/html/"]

    def add(self, title, url, snippet="", when=""):
        """A hit for each query that contains `when`."""
        self._hits.append((when.lower(), html.escape(title), quote(url, ""), html.escape(snippet)))

    def results(self, request):
        if self.is_blocked:
            return Reply('<form id="challenge-form"><div class="anomaly-modal__title">Bots too</div></form>', 202)
        rows = "".join(
            f'<div class="result results_links web-result"><h2 class="result__title">'
            f'<a class="result__a" href="//duckduckgo.com/l/?uddg={url}&amp;rut=0">{title}</a></h2>'
            f'<a class="result__snippet">{snippet}</a></div>'
            for when, title, url, snippet in self._hits
            if when in request.fields["q"].lower()
        )
        nothing = '<div class="result result--no-result"><span class="no-results">No results.</span></div>'
        return Reply(f'<div id="links" class="results">{rows or nothing}</div>')

    def _wikipedia(self, request):
        return Reply({"query": {"search": [{"title": t, "snippet": s} for t, s in self.articles.items()]}})
