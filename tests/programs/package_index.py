"""A package index on loopback, for the bundled pip."""

import base64
import hashlib
from contextlib import contextmanager

from servers import serving


@contextmanager
def package_index(files, tls):
    """Yields the URL above /simple, and above /private, which asks for the password `real`."""
    password = f"Basic {base64.b64encode(b'me:real').decode()}"

    def respond(http):
        _, area, name, *_ = http.path.split("/")
        links = "".join(
            f'<a href="../{file}#sha256={hashlib.sha256(data).hexdigest()}">{file}</a>'
            for file, data in files.items()
            if file.startswith(f"{name.replace('-', '_')}-")
        )
        if area == "private" and http.headers.get("authorization") != password:
            http.reply(401)
        elif name in files:
            cached = {"cache-control": "max-age=600", "date": http.date_time_string()}
            http.reply(200, files[name], cached)
        else:
            http.reply(200 if links else 404, links.encode(), {"content-type": "text/html"})

    with serving(respond, tls) as address:
        yield f"https://{address}"
