"""A loopback server that gives canned HTTP responses in order, for wire formats that the scripted model lacks."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Canned(ThreadingHTTPServer):
    """A response is a status, or a list of events, as JSON or bytes. After `HANG` it waits for the client to leave."""

    HANG = object()

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.responses, self.requests = [], []
        self.client_left = threading.Event()
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.requests.append(json.loads(self.rfile.read(int(self.headers["content-length"]))))
        response = self.server.responses.pop(0)
        is_error = isinstance(response, int)
        self.send_response(response if is_error else 200)
        self.send_header("content-type", "application/json" if is_error else "text/event-stream")
        self.end_headers()
        if is_error:
            error = {"type": "api_error", "code": response, "message": "canned failure"}
            self.wfile.write(json.dumps({"type": "error", "error": error}).encode())
            return
        for event in response:
            if event is Canned.HANG:
                self.rfile.read()
                self.server.client_left.set()
            elif isinstance(event, bytes):
                self.wfile.write(event)
            else:
                name = f"event: {event['type']}\n" if "type" in event else ""
                self.wfile.write(f"{name}data: {json.dumps(event)}\n\n".encode())

    def log_message(self, *_):
        pass
