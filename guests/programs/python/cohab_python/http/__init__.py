"""HTTP clients over `wasi:http`, where the host does TLS and adds secrets.

Only each client's socket is replaced, by one that parses the request and serialises the response.
The client still does its own checks, redirects, cookies and errors.
"""
