"""As much of the Hugging Face hub as a download uses."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

REVISION = "a" * 40


class MockHub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.repos = {}
        self.refusal = None  # a status to answer everything with
        self.downloads = []
        self.reached_halfway = threading.Event()
        self.may_finish = threading.Event()  # while clear, weights stop halfway
        self.may_finish.set()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def stop(self):
        self.may_finish.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """Clients hang up mid-download on purpose."""


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub = self.server
        owner, name, *rest = self.path.split("?")[0].removeprefix("/api/models").strip("/").split("/")
        files = hub.repos.get(f"{owner}/{name}")
        if hub.refusal or files is None:
            self._reply(b"{}", hub.refusal or 404)
        elif not rest:
            self._reply(json.dumps({"id": f"{owner}/{name}", "sha": REVISION}).encode())
        elif rest[0] == "tree":
            tree = [{"type": "file", "path": path, "size": len(data), "oid": "0"} for path, data in files.items()]
            self._reply(json.dumps(tree).encode())
        else:
            path = "/".join(rest[2:])
            if self.command == "GET":
                hub.downloads.append(path)
            self._reply(files[path], may_pause=path.endswith((".safetensors", ".gguf")))

    do_HEAD = do_GET

    def _reply(self, body, status=200, may_pause=False):
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("ETag", hashlib.sha256(body).hexdigest())
        self.send_header("X-Repo-Commit", REVISION)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body[: len(body) // 2])
            if may_pause:
                self.server.reached_halfway.set()
                self.server.may_finish.wait()
            self.wfile.write(body[len(body) // 2 :])

    def log_message(self, *args):
        pass
