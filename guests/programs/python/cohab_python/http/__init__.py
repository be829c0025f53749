"""HTTP clients over `wasi:http`, where the host does TLS and adds secrets.

Only each client's socket is replaced, by one that takes a request apart and spells out the
response. All of its checks, redirects, cookies and errors stay its own.
"""
