#!/usr/bin/env python3
"""Measure alerts for releases that keep failing, with one Provider that answers and one that hangs.

The same releases fail with no Alert first, on a control plane of their own, for comparison.
"""

import argparse
import collections
import http.server
import json
import socket
import threading
import time
from pathlib import Path

from plane import MERGE, ROOT, Plane, fresh_plane, in_parallel, run
from releases import NAMESPACE, RELEASES, Releases
from run import newest_etcd
from subjects import Pawl

NOTIFICATIONS = f"/apis/notification.toolkit.fluxcd.io/v1beta3/namespaces/{NAMESPACE}"
RETRY = {"strategy": {"name": "RetryOnFailure", "retryInterval": "20s"}}
# By severity, how many messages each release has had.
Counts = collections.defaultdict[str, collections.Counter[str]]


def serve(counts: Counts) -> int:
    """Start the Provider that answers, and return its port."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            event = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            counts[event["severity"]][event["involvedObject"]["name"]] += 1
            self.send_response_only(204)
            self.end_headers()

    server = http.server.HTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server.server_port


def add_alert(plane: Plane, name: str, port: int) -> None:
    """Have all releases reported to a port."""
    provider = {"type": "generic", "address": f"http://127.0.0.1:{port}"}
    alert = {
        "providerRef": {"name": name},
        "eventSources": [{"kind": "HelmRelease", "name": "*"}],
    }
    for kind, spec in (("Provider", provider), ("Alert", alert)):
        head = {"apiVersion": "notification.toolkit.fluxcd.io/v1beta3", "kind": kind}
        plane.send(
            "POST",
            f"{NOTIFICATIONS}/{kind.lower()}s",
            {**head, "metadata": {"name": name}, "spec": spec},
        )


def measure(args: argparse.Namespace, has_alerts: bool) -> float:
    """Let all releases fail for some minutes, and then mend them. Returns the peak of memory."""
    counts: Counts = collections.defaultdict(collections.Counter)
    names = [f"app-{number}" for number in range(args.releases)]
    with (
        fresh_plane(newest_etcd()) as plane,
        socket.create_server(("127.0.0.1", 0)) as hanging,
    ):
        plane.command("kubectl", "create", "-f", "-", stdin=run(args.pawl, "crds"))
        plane.command("kubectl", "wait", "crd", "--all", "--for=condition=Established")
        releases = Releases(plane, ROOT / "charts-testdata/fleet")
        if has_alerts:
            add_alert(plane, "sound", serve(counts))
            add_alert(plane, "hanging", hanging.getsockname()[1])
        pawl = Pawl(releases, args.pawl.resolve())
        try:
            in_parallel(
                lambda name: releases.create(
                    name, install=RETRY, values={"replicaCount": -1}
                ),
                names,
            )
            for minute in range(1, args.minutes + 1):
                time.sleep(60)
                print(f"  minute {minute}: {pawl.vitals()}", flush=True)
            page = pawl.scrape().splitlines()
            attempts = sum(
                int(it.split()[-1])
                for it in page
                if it.startswith("pawl_release_failed_attempts{")
            )
            print(
                f"  {attempts} failed attempts",
                *(it for it in page if it.startswith("pawl_provider_waiting")),
            )
            mended = {"spec": {"values": {"replicaCount": 0}}}
            in_parallel(
                lambda name: plane.send("PATCH", f"{RELEASES}/{name}", mended, MERGE),
                names,
            )
            releases.await_ready(names, 2)
            plane.await_calm()
            for severity, each in counts.items():
                print(
                    f"  {severity}: {each.total()} messages about {len(each)} releases"
                )
            return pawl.cost()[1]
        finally:
            pawl.stop()


def main() -> None:
    """Print the ratio of the two peaks."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pawl", type=Path, required=True)
    parser.add_argument("--releases", type=int, default=1000)
    parser.add_argument("--minutes", type=int, default=3)
    args, peaks = parser.parse_args(), []
    for has_alerts in (False, True):
        print("With alerts" if has_alerts else "Without alerts", flush=True)
        peaks.append(measure(args, has_alerts))
    print(
        f"Peak memory: {peaks[0]:.0f} MiB without, {peaks[1]:.0f} MiB with, {peaks[1] / peaks[0]:.2f} times"
    )


if __name__ == "__main__":
    main()
