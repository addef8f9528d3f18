#!/usr/bin/env python3
"""Serve the Git repositories in a folder on loopback, through `git http-backend`, for the demo."""

import os
import subprocess
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Backend(BaseHTTPRequestHandler):
    """Passes each request to the CGI program."""

    def do_GET(self) -> None:
        """Answer a listing of refs."""
        path, _, query = self.path.partition("?")
        environment = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": sys.argv[1],
            "GIT_HTTP_EXPORT_ALL": "1",
            "REQUEST_METHOD": self.command,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
        }
        request = self.rfile.read(int(self.headers.get("Content-Length", "0")))
        answer = subprocess.run(
            ["git", "http-backend"],
            input=request,
            env=environment,
            stdout=subprocess.PIPE,
            check=False,
        ).stdout
        status = answer.split()[1] if answer.startswith(b"Status: ") else b"200"
        self.wfile.write(b"HTTP/1.0 " + status + b" -\r\n" + answer)

    def do_POST(self) -> None:
        """Answer a fetch."""
        self.do_GET()


if __name__ == "__main__":
    server = ThreadingHTTPServer(("127.0.0.1", 0), Backend)
    print(f"http://127.0.0.1:{server.server_port}", flush=True)
    server.serve_forever()
