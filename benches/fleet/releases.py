"""The chart, and the HelmReleases of it that a run makes."""

import functools
import http.server
import json
import sys
import threading
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from plane import MERGE, Plane

NAMESPACE = "fleet"
RELEASES = f"/apis/helm.toolkit.fluxcd.io/v2/namespaces/{NAMESPACE}/helmreleases"
SOURCES = f"/apis/source.toolkit.fluxcd.io/v1/namespaces/{NAMESPACE}"
INTERVAL_SECONDS = 300
PATIENCE = 3600


def values(generation: int) -> dict[str, Any]:
    """Each generation changes the pod template. No pod is ever made."""
    return {"replicaCount": 0, "podAnnotations": {"generation": str(generation)}}


class Quiet(http.server.SimpleHTTPRequestHandler):
    """Serves files without a log."""

    def log_message(self, format: str, *args: Any) -> None:
        """Say nothing."""


class Releases:
    """A namespace with one HelmChart, and a watch on its HelmReleases."""

    def __init__(self, plane: Plane, chart: Path) -> None:
        self.plane, folder = plane, plane.state / "charts"
        folder.mkdir()
        if chart.is_dir():
            plane.command("helm", "package", chart, "-d", folder)
        else:
            (folder / chart.name).write_bytes(chart.read_bytes())
        self.archive = next(folder.iterdir())
        plane.command("helm", "repo", "index", folder, "--json")
        (name,) = json.loads((folder / "index.yaml").read_text())["entries"]
        server = http.server.ThreadingHTTPServer(
            ("127.0.0.1", 0), functools.partial(Quiet, directory=str(folder))
        )
        threading.Thread(target=server.serve_forever, daemon=True).start()
        plane.send("POST", "/api/v1/namespaces", {"metadata": {"name": NAMESPACE}})
        reference = {"kind": "HelmRepository", "name": "shared"}
        for kind, plural, spec in [
            (
                "HelmRepository",
                "helmrepositories",
                {"url": f"http://127.0.0.1:{server.server_port}"},
            ),
            ("HelmChart", "helmcharts", {"chart": name, "sourceRef": reference}),
        ]:
            source = {
                "apiVersion": "source.toolkit.fluxcd.io/v1",
                "kind": kind,
                "metadata": {"name": "shared"},
                "spec": {"interval": "1h", **spec},
            }
            plane.send("POST", f"{SOURCES}/{plural}", source)
        # The generation at which each is Ready.
        self.ready: dict[str, int] = {}
        self.changed = threading.Condition()
        threading.Thread(target=self.follow, daemon=True).start()

    def follow(self) -> None:
        """Keep `ready` true. A watch that falls behind is ended, and begins again."""
        while self.plane.state.exists():
            try:
                for event in self.plane.watch(RELEASES):
                    if event["type"] != "ERROR":
                        self.note(event["object"], event["type"] == "DELETED")
            except OSError:
                return
            time.sleep(0.1)

    def note(self, release: Any, is_gone: bool) -> None:
        """Take in one state of a release."""
        name, status = release["metadata"]["name"], release.get("status", {})
        true = [
            it["type"] for it in status.get("conditions", []) if it["status"] == "True"
        ]
        with self.changed:
            if "Ready" in true and "Reconciling" not in true and not is_gone:
                self.ready[name] = status["observedGeneration"]
            else:
                self.ready.pop(name, None)
            self.changed.notify_all()

    def await_ready(self, names: Iterable[str], generation: int) -> None:
        """Return the moment that the last of them is seen to be Ready."""
        left, end = list(names), time.monotonic() + PATIENCE
        with self.changed:
            while left:
                if self.ready.get(left[-1]) == generation:
                    left.pop()
                elif not self.changed.wait(end - time.monotonic()):
                    sys.exit(f"gave up waiting for {left[-1]}")

    def create(self, name: str, **spec: Any) -> None:
        """Make a HelmRelease of the shared chart."""
        usual = {
            "interval": f"{INTERVAL_SECONDS}s",
            "timeout": "1h",
            "chartRef": {"kind": "HelmChart", "name": "shared"},
            "values": values(1),
        }
        release = {
            "apiVersion": "helm.toolkit.fluxcd.io/v2",
            "kind": "HelmRelease",
            "metadata": {"name": name},
            "spec": usual | spec,
        }
        self.plane.send("POST", RELEASES, release)

    def change(self, name: str, generation: int) -> None:
        """Give it the values of that generation."""
        patch = {"spec": {"values": values(generation)}}
        self.plane.send("PATCH", f"{RELEASES}/{name}", patch, MERGE)

    def delete(self, name: str) -> None:
        """Ask for its uninstall."""
        self.plane.send("DELETE", f"{RELEASES}/{name}")

    def count(self, collection: str) -> int:
        """How many objects there are in a collection."""
        page = json.loads(self.plane.send("GET", f"{collection}?limit=1"))
        return len(page["items"]) + int(page["metadata"].get("remainingItemCount", 0))
