"""A loopback server that gives canned HTTP responses in order, for wire formats that the scripted model lacks."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Canned(ThreadingHTTPServer):
    """A response is a status; a tuple of a status, a message and perhaps headers; or a list of events.

    An event is JSON, bytes or seconds to wait. After `HANG` the server waits for the client to leave.
    Once `responses` are used up, `rule` makes one from the request. `pages` holds the JSON for GET, by path.
    """

    HANG = object()
    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.responses, self.requests = [], []
        self.rule, self.pages = None, {}
        self.client_left = threading.Event()
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200 if self.path in self.server.pages else 404)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(self.server.pages.get(self.path)).encode())

    def do_POST(self):
        self.server.requests.append(body := json.loads(self.rfile.read(int(self.headers["content-length"]))))
        response = self.server.responses.pop(0) if self.server.responses else self.server.rule(body)
        if isinstance(response, int | tuple):
            self._refuse(*response if isinstance(response, tuple) else [response])
            return
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        for event in response:
            if event is Canned.HANG:
                self.rfile.read()
                self.server.client_left.set()
            elif isinstance(event, float):
                time.sleep(event)
            elif isinstance(event, bytes):
                self.wfile.write(event)
            else:
                name = f"event: {event['type']}\n" if "type" in event else ""
                self.wfile.write(f"{name}data: {json.dumps(event)}\n\n".encode())

    def _refuse(self, status, message="canned failure", headers=None):
        self.send_response(status)
        for name, value in {"content-type": "application/json", **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        error = {"type": "api_error", "code": status, "message": message}
        self.wfile.write(json.dumps({"type": "error", "error": error}).encode())

    def log_message(self, *_):
        pass
