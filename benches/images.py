#!/usr/bin/env python3
"""Measure how much memory the controller gains from scanning many images, each with a policy.

Run it under `scripts/cluster run`. The registry is this program, which lists made-up tags in pages of 1,000.
The figures are set against that of the same process before the objects were made.
"""

import argparse
import hashlib
import json
import re
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

PAGE = 1000
FIELDS = {"VmRSS": "resident", "RssAnon": "without code", "VmHWM": "peak"}


class Registry(BaseHTTPRequestHandler):
    """Lists the same tags for every image."""

    tags: tuple[str, ...] = ()

    def do_GET(self) -> None:
        """Send one page."""
        start = int(parse_qs(urlsplit(self.path).query).get("from", ["0"])[0])
        body = json.dumps({"tags": self.tags[start : start + PAGE]}).encode()
        self.send_response(200)
        if start + PAGE < len(self.tags):
            self.send_header("Link", f'<?from={start + PAGE}>; rel="next"')
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: object) -> None:
        """Say nothing."""


def kubectl(*args: str, stdin: str = "") -> str:
    """Return what kubectl prints."""
    return subprocess.check_output(["kubectl", *args], input=stdin, text=True)


def mebibytes(process: int, field: str) -> float:
    """Return a size from the kernel's account of a process."""
    status = Path(f"/proc/{process}/status").read_text()
    return int(re.findall(rf"{field}:\s*(\d+)", status)[0]) / 1024


def objects(name: str, host: str) -> list[dict[str, object]]:
    """Return an ImageRepository and its ImagePolicy."""
    specs = {
        "ImageRepository": {
            "image": f"{host}/{name}",
            "insecure": True,
            "interval": "1h",
        },
        "ImagePolicy": {
            "imageRepositoryRef": {"name": name},
            "filterTags": {"pattern": r"^main-\w+-(\d+)$", "extract": "$1"},
            "policy": {"numerical": {}},
        },
    }
    common = {"apiVersion": "image.toolkit.fluxcd.io/v1", "metadata": {"name": name}}
    return [{**common, "kind": kind, "spec": spec} for kind, spec in specs.items()]


def main() -> None:
    """Print the figures."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pawl", required=True)
    parser.add_argument("--images", type=int, default=200)
    parser.add_argument("--tags", type=int, default=10_000)
    args = parser.parse_args()
    Registry.tags = tuple(
        f"main-{hashlib.sha256(b'%d' % it).hexdigest()[:12]}-{1_700_000_000 + it}"
        for it in range(args.tags)
    )
    server = ThreadingHTTPServer(("127.0.0.1", 0), Registry)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    crds = subprocess.check_output([args.pawl, "crds"], text=True)
    kubectl("apply", "--server-side", "-f", "-", stdin=crds)
    kubectl("wait", "crd", "--all", "--for=condition=Established")
    flags = [f"--{it}-addr=127.0.0.1:0" for it in ("storage", "metrics", "health")]
    command = [args.pawl, "controller", "--log-level=error", *flags]
    with subprocess.Popen(command) as controller:
        try:
            time.sleep(10)
            before = [mebibytes(controller.pid, it) for it in FIELDS]
            host = f"127.0.0.1:{server.server_port}"
            items = [it for n in range(args.images) for it in objects(f"i{n}", host)]
            listing = {"apiVersion": "v1", "kind": "List", "items": items}
            kubectl("create", "-f", "-", stdin=json.dumps(listing))
            chosen = ["get", "imagepolicy", "-o=jsonpath={..latestRef.tag}"]
            while kubectl(*chosen).split() != [Registry.tags[-1]] * args.images:
                time.sleep(2)
            after = [mebibytes(controller.pid, it) for it in FIELDS]
        finally:
            controller.terminate()
    for label, old, new in zip(FIELDS.values(), before, after, strict=True):
        print(f"{label}: {old:.1f} MiB when idle, then {new - old:+.1f}")


if __name__ == "__main__":
    main()
