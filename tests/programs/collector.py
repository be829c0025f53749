"""OTLP collectors on loopback, which decode what they get with OpenTelemetry's own definitions."""

import base64
import gzip
import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from types import SimpleNamespace

import grpc
from google.protobuf import json_format
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as service
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2_grpc
from servers import serving


def plain(value):
    if value.HasField("array_value"):
        return [plain(item) for item in value.array_value.values]
    return getattr(value, value.WhichOneof("value"))


def as_dict(attributes):
    return {pair.key: plain(pair.value) for pair in attributes}


def from_json(body):
    """OTLP writes ids in hex, where protobuf's own JSON has base64."""

    def mend(fields):
        for name in fields.keys() & {"traceId", "spanId", "parentSpanId"}:
            fields[name] = base64.b64encode(bytes.fromhex(fields[name])).decode()
        return fields

    fields = json.loads(body, object_hook=mend)
    return json_format.ParseDict(fields, service.ExportTraceServiceRequest())


class Collector(trace_service_pb2_grpc.TraceServiceServicer):
    def __init__(self, protocol):
        self.env = {"OTEL_EXPORTER_OTLP_PROTOCOL": protocol}
        self.requests, self.headers = [], []

    def Export(self, request, context):
        self.requests.append(request)
        self.headers.append(dict(context.invocation_metadata()))
        return service.ExportTraceServiceResponse()

    def respond(self, http):
        assert http.path == "/v1/traces"
        is_packed = http.headers["content-encoding"] == "gzip"
        body = gzip.decompress(http.body) if is_packed else http.body
        is_json = http.headers["content-type"] == "application/json"
        read = from_json if is_json else service.ExportTraceServiceRequest.FromString
        self.requests.append(read(body))
        self.headers.append(http.headers)
        http.reply(200, b"{}" if is_json else b"", {"content-type": http.headers["content-type"]})

    @property
    def spans(self):
        """In the order of their starts."""
        spans = [
            SimpleNamespace(
                name=span.name,
                id=span.span_id.hex(),
                parent=span.parent_span_id.hex(),
                trace=span.trace_id.hex(),
                start=span.start_time_unix_nano,
                end=span.end_time_unix_nano,
                failed=span.status.code == span.status.STATUS_CODE_ERROR,
                attributes=as_dict(span.attributes),
                resource=as_dict(group.resource.attributes),
            )
            for request in self.requests
            for group in request.resource_spans
            for scope in group.scope_spans
            for span in scope.spans
        ]
        return sorted(spans, key=lambda span: span.start)

    def named(self, name):
        return [span for span in self.spans if span.name == name]

    def tree(self, parent="", depth=0):
        """An indented line for each span."""
        return [
            line
            for span in self.spans
            if span.parent == parent
            for line in ["  " * depth + span.name, *self.tree(span.id, depth + 1)]
        ]


@contextmanager
def collecting(protocol="http/protobuf"):
    collector = Collector(protocol)
    if protocol == "grpc":
        server = grpc.server(ThreadPoolExecutor(1))
        trace_service_pb2_grpc.add_TraceServiceServicer_to_server(collector, server)
        port = server.add_insecure_port("127.0.0.1:0")
        collector.env["OTEL_EXPORTER_OTLP_ENDPOINT"] = f"http://127.0.0.1:{port}"
        server.start()
        try:
            yield collector
        finally:
            server.stop(None)
    else:
        with serving(collector.respond) as address:
            collector.env["OTEL_EXPORTER_OTLP_ENDPOINT"] = f"http://{address}"
            yield collector
