#!/usr/bin/env python3
"""Measure `pawl plan --base` for one changed release against `helm template` for all releases.

The releases use the chart archives in a folder in turn, which this program serves on loopback.
Each figure is the median of the runs, which follow one that fills the caches.
"""

import argparse
import functools
import json
import os
import shutil
import statistics
import subprocess
import tempfile
import threading
import time
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path


class QuietHandler(SimpleHTTPRequestHandler):
    """Serves a folder without a log."""

    def log_request(self, code: int | str = "-", size: int | str = "-") -> None:
        """Say nothing."""


def manifest(api_version: str, kind: str, name: str, spec: dict[str, object]) -> str:
    """Return an object of Flux's as JSON, which is YAML too."""
    group, version = api_version.split("/")
    return json.dumps(
        {
            "apiVersion": f"{group}.toolkit.fluxcd.io/{version}",
            "kind": kind,
            "metadata": {"name": name, "namespace": "default"},
            "spec": {"interval": "1h", **spec},
        }
    )


def release(name: str, archive: Path, values: dict[str, str]) -> str:
    """Return a HelmRelease of the chart in an archive."""
    with_version = archive.name.removesuffix(".tgz")
    chart = {
        "chart": with_version.rsplit("-", 1)[0],
        "sourceRef": {"kind": "HelmRepository", "name": "charts"},
    }
    return manifest(
        "helm/v2", "HelmRelease", name, {"chart": {"spec": chart}, "values": values}
    )


def make_checkout(root: Path, url: str, archives: list[Path]) -> None:
    """Commit a release of each archive, and a Kustomization that applies them."""
    source = {"kind": "GitRepository", "name": "site"}
    files = {
        "cluster/apps.yaml": manifest(
            "kustomize/v1",
            "Kustomization",
            "apps",
            {"path": "apps", "prune": True, "sourceRef": source},
        ),
        "apps/charts.yaml": manifest(
            "source/v1", "HelmRepository", "charts", {"url": url}
        ),
    }
    for number, archive in enumerate(archives):
        files[f"apps/r{number}.yaml"] = release(f"r{number}", archive, {})
    for path, text in files.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text(text)
    identity = ["-c", "user.name=Bench", "-c", "user.email=bench@pawl.test"]
    for words in (["init", "-q"], ["add", "."], [*identity, "commit", "-qm", "Base"]):
        subprocess.run(["git", *words], cwd=root, check=True)


def seconds(commands: list[list[str]], folder: Path, code: int) -> float:
    """Time the commands one after another. Each must exit with `code`."""
    environment = {
        **os.environ,
        "KUBECONFIG": os.devnull,
        "XDG_CACHE_HOME": str(folder.parent),
    }
    start = time.perf_counter()
    for command in commands:
        ran = subprocess.run(
            command, cwd=folder, env=environment, capture_output=True, check=False
        )
        if ran.returncode != code:
            raise SystemExit(
                f"{' '.join(command)}: {(ran.stdout + ran.stderr).decode()}"
            )
    return time.perf_counter() - start


def main() -> None:
    """Print a line for each chart as the changed one."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "folder", type=Path, help="archives named CHART-VERSION.tgz, one per chart"
    )
    parser.add_argument("--pawl", default="pawl")
    parser.add_argument("--releases", type=int, default=100)
    parser.add_argument("--runs", type=int, default=5)
    args = parser.parse_args()
    pawl = os.path.abspath(shutil.which(args.pawl) or args.pawl)
    with tempfile.TemporaryDirectory() as scratch:
        served, root = Path(scratch, "charts"), Path(scratch, "checkout")
        shutil.copytree(args.folder, served)
        subprocess.run(["helm", "repo", "index", served], check=True)
        charts = sorted(served.glob("*.tgz"))
        archives = [charts[number % len(charts)] for number in range(args.releases)]
        handler = functools.partial(QuietHandler, directory=str(served))
        server = ThreadingHTTPServer(("127.0.0.1", 0), handler)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        make_checkout(root, f"http://127.0.0.1:{server.server_port}", archives)

        templates = [
            ["helm", "template", f"r{n}", str(it)] for n, it in enumerate(archives)
        ]
        helm = statistics.median(
            [seconds(templates, root, 0) for _ in range(args.runs + 1)][1:]
        )
        print(f"helm template, {len(archives)} releases: {helm * 1e3:.0f} ms")
        for number, archive in enumerate(archives[: len(charts)]):
            file = root / f"apps/r{number}.yaml"
            file.write_text(
                release(f"r{number}", archive, {"fullnameOverride": "changed"})
            )
            plan = [[pawl, "plan", "cluster", "--base", "HEAD"]]
            took = statistics.median(
                [seconds(plan, root, 1) for _ in range(args.runs + 1)][1:]
            )
            print(
                f"pawl plan, {archive.name} changed: {took * 1e3:.0f} ms, {took / helm:.1%}"
            )
            file.write_text(release(f"r{number}", archive, {}))


if __name__ == "__main__":
    main()
