import json
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qs, urlsplit


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        try:
            total = sum(map(int, parse_qs(urlsplit(self.path).query).get("n", [])))
        except ValueError:
            self.send_error(400)
            return
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"sum": total}).encode())


HTTPServer(("127.0.0.1", 8080), Handler).serve_forever()
