"""An OTLP/HTTP receiver on loopback."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest


def _values(attributes):
    return {each.key: getattr(each.value, each.value.WhichOneof("value")) for each in attributes}


class Collector(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Receiver)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.bodies = []
        self.answering = threading.Event()
        self.answering.set()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def close(self):
        self.answering.set()
        self.shutdown()
        self.server_close()

    def spans(self, thread_id):
        """Each has the `path` of names from its root down to it, with "?" for a parent that has not arrived."""
        found = {
            span.span_id: SimpleNamespace(
                raw=span, attributes=_values(span.attributes), resource=_values(batch.resource.attributes)
            )
            for body in list(self.bodies)
            for batch in ExportTraceServiceRequest.FromString(body).resource_spans
            for scope in batch.scope_spans
            for span in scope.spans
        }

        def path(span_id):
            if span_id not in found:
                return ["?"] if span_id else []
            return [*path(found[span_id].raw.parent_span_id), found[span_id].raw.name]

        for span_id, span in found.items():
            span.path, span.parent = " > ".join(path(span_id)), found.get(span.raw.parent_span_id)
        return [span for span in found.values() if span.attributes["gen_ai.conversation.id"] == thread_id]


class _Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        assert (self.path, self.headers["content-type"]) == ("/v1/traces", "application/x-protobuf")
        self.server.bodies.append(self.rfile.read(int(self.headers["content-length"])))
        self.server.answering.wait()
        self.send_response(200)
        self.send_header("content-length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass
