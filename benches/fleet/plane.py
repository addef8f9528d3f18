"""A throw-away control plane, a bare client for it, and its audit log."""

import http.client
import json
import os
import shutil
import ssl
import subprocess
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
AGENT = "fleet-bench"
CLIENTS = 8
JSON, MERGE = "application/json", "application/merge-patch+json"
APPLY = "application/apply-patch+yaml"


def run(*command: str | Path, stdin: str | None = None) -> str:
    """Return what a command prints."""
    return subprocess.run(
        command, input=stdin, stdout=subprocess.PIPE, text=True, check=True
    ).stdout


def in_parallel(work: Callable[[str], object], names: Iterable[str]) -> None:
    """Do the work for each name, a few at a time."""
    with ThreadPoolExecutor(CLIENTS) as pool:
        list(pool.map(work, names))


def cpu_seconds(pids: Iterable[int]) -> float:
    """User and system time so far."""
    stats = [Path(f"/proc/{pid}/stat").read_text() for pid in pids]
    ticks = sum(int(n) for it in stats for n in it.rsplit(") ")[-1].split()[11:13])
    return ticks / os.sysconf("SC_CLK_TCK")


@dataclass(frozen=True)
class Request:
    """A line of the audit log."""

    at: float
    verb: str
    resource: str
    name: str

    @property
    def is_write(self) -> bool:
        """Dry runs and refused writes count too."""
        return self.verb not in ("get", "list", "watch")


def summary(requests: list[Request]) -> str:
    """Count requests by verb and resource."""
    counts = Counter(f"{it.verb} {it.resource}" for it in requests)
    return ", ".join(f"{count} {what}" for what, count in counts.most_common())


class Plane:
    """A running control plane."""

    def __init__(self, state: Path) -> None:
        self.state, self.kubeconfig = state, state / "kubeconfig"
        server = self.kubeconfig.read_text().split('server: "https://')[1]
        self.address = server.split('"')[0]
        self.tls = ssl.create_default_context(cafile=state / "pki/ca.crt")
        self.tls.load_cert_chain(state / "pki/admin.crt", state / "pki/admin.key")
        self.local = threading.local()
        self.pids = {
            it.name: int(it.read_text().split()[0])
            for it in sorted(state.glob("pids/*"))
        }

    def cpu(self) -> dict[str, float]:
        """CPU seconds so far, by program."""
        return {name: cpu_seconds([pid]) for name, pid in self.pids.items()}

    def cpu_since(self, before: dict[str, float]) -> str:
        """The CPU seconds of all, and of each."""
        used = {name: now - before[name] for name, now in self.cpu().items()}
        parts = ", ".join(f"{name} {seconds:.1f}" for name, seconds in used.items())
        return f"control plane {sum(used.values()):.1f} CPU s ({parts})"

    def command(self, *command: str | Path, stdin: str | None = None) -> str:
        """Run one of the pinned tools against it."""
        return run(ROOT / "scripts/cluster", "exec", self.state, *command, stdin=stdin)

    def connect(self) -> http.client.HTTPSConnection:
        """A new connection, as the administrator."""
        return http.client.HTTPSConnection(self.address, context=self.tls)

    def send(self, method: str, path: str, body: Any = None, kind: str = JSON) -> bytes:
        """One request on this thread's connection. A text is sent as it is."""
        if time.monotonic() > getattr(self.local, "fresh_until", 0):
            self.local.connection = self.connect()
        text = body if body is None or isinstance(body, str) else json.dumps(body)
        headers = {"Content-Type": kind, "User-Agent": AGENT}
        self.local.connection.request(method, path, text, headers)
        response = self.local.connection.getresponse()
        answer: bytes = response.read()
        # The server closes a connection that has been idle for 90 s.
        self.local.fresh_until = time.monotonic() + 60
        if response.status >= 300:
            raise RuntimeError(f"{method} {path}: {answer.decode()}")
        return answer

    def watch(self, path: str) -> Iterator[Any]:
        """The events of a collection, until the server ends the watch."""
        connection = self.connect()
        query = "?watch=true&resourceVersion=0&timeoutSeconds=86400"
        connection.request("GET", path + query, headers={"User-Agent": AGENT})
        with suppress(OSError, http.client.HTTPException):
            if (response := connection.getresponse()).status == 200:
                yield from map(json.loads, response)

    def await_calm(self) -> None:
        """Wait until Kubernetes' own controllers have caught up."""
        while True:
            before = sum(self.cpu().values())
            time.sleep(1)
            if sum(self.cpu().values()) - before < 0.2:
                return

    def requests(self, began: float, ended: float) -> list[Request]:
        """What the subject asked in that time: it is the only other administrator."""
        found = []
        for log in self.state.glob("log/audit*.log"):
            with log.open() as lines:
                ours = (it for it in lines if '"user":{"username":"admin"' in it)
                for entry in (json.loads(it) for it in ours if it.endswith("\n")):
                    received = entry["requestReceivedTimestamp"].replace("Z", "+00:00")
                    at = datetime.fromisoformat(received).timestamp()
                    stage = "Started" if entry["verb"] == "watch" else "Complete"
                    if (
                        began <= at <= ended
                        and entry["stage"] == f"Response{stage}"
                        and entry.get("userAgent") != AGENT
                    ):
                        about = entry.get("objectRef", {})
                        resource = about.get("resource", "discovery")
                        found.append(
                            Request(at, entry["verb"], resource, about.get("name", ""))
                        )
        return found


@contextmanager
def fresh_plane(etcd: Path) -> Iterator[Plane]:
    """Start a control plane, and remove it afterwards."""
    state, cluster = Path(tempfile.mkdtemp(prefix="fleet.")), ROOT / "scripts/cluster"
    try:
        run("env", "AUDIT=Metadata", f"ETCD={etcd}", cluster, "up", state)
        yield Plane(state)
    finally:
        run(cluster, "down", state)
        shutil.rmtree(state)
