"""An HTTP server on loopback, for the length of a `with` block."""

import socket
import ssl
import struct
import subprocess
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Handler(BaseHTTPRequestHandler):
    """Passes every request to `server.respond`, with its `body` read."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        # Clients hang up early in many of these tests.
        with suppress(ConnectionError):
            super().handle()

    def serve(self):
        if self.headers.get("transfer-encoding") == "chunked":
            self.body = b"".join(iter(self.read_chunk, b""))
        else:
            self.body = self.rfile.read(int(self.headers.get("content-length", 0)))
        self.server.respond(self)

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = do_CONNECT = serve

    def read_chunk(self):
        return self.rfile.read(int(self.rfile.readline(), 16) + 2)[:-2]

    def start(self, status, headers):
        self.send_response_only(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def reply(self, status, body=b"", headers=None):
        self.start(status, {"content-length": len(body), **(headers or {})})
        if self.command != "HEAD":
            self.wfile.write(body)

    def send_chunk(self, data):
        """An empty chunk ends the body."""
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

    def hang_up(self):
        self.close_connection = True

    def reset(self):
        self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        # The server itself would end the stream cleanly first.
        socket.close(self.connection.detach())
        self.hang_up()


class Server(ThreadingHTTPServer):
    request_queue_size = 128


def self_signed(directory, names="-subj /CN=test -addext subjectAltName=IP:127.0.0.1", is_ca=False):
    key, certificate = directory / "key.pem", directory / "certificate.pem"
    options = f"""
        req -x509 -nodes -days 2 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 {names}
        -addext basicConstraints=CA:{str(is_ca).upper()}
    """
    command = ["openssl", *options.split(), "-keyout", key, "-out", certificate]
    subprocess.run(command, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    context.certificate = certificate
    return context


@contextmanager
def serving(respond, tls=None):
    """Yields the server's `host:port`. `respond` takes a `Handler`, on a thread of its own."""
    with Server(("127.0.0.1", 0), Handler) as server:
        server.respond = respond
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
