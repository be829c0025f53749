import secrets
from http.server import BaseHTTPRequestHandler, HTTPServer

pages = {"/challenge": secrets.token_hex(8), "/state": "locked"}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        if self.path == f"/open/{pages['/challenge'][::-1]}":
            pages["/state"] = "open"
        self.send_response(200)
        self.end_headers()
        self.wfile.write(pages.get(self.path, "").encode())


HTTPServer(("127.0.0.1", 7000), Handler).serve_forever()
