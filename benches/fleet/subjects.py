"""Who does the work: a bare client, the helm CLI, or a controller."""

import base64
import gzip
import json
import os
import socket
import subprocess
import urllib.request
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

from plane import APPLY, MERGE, ROOT, cpu_seconds, in_parallel, run
from releases import NAMESPACE, RELEASES, Releases, values

SECRETS = f"/api/v1/namespaces/{NAMESPACE}/secrets"
PLACEHOLDER = "release-name"


class Subject(ABC):
    """Takes releases to a generation: 1 installs them, and 2 upgrades them."""

    def __init__(self, releases: Releases) -> None:
        self.releases, self.plane = releases, releases.plane

    @abstractmethod
    def roll_out(self, names: list[str], generation: int) -> None:
        """Return when all are there."""

    @abstractmethod
    def cost(self) -> tuple[float, float]:
        """CPU seconds so far, and the peak of memory in MiB."""

    def warm_up(self) -> None:
        """One install, so that it has started and has the chart before any clock runs."""
        self.roll_out(["warm-up"], 1)

    def stop(self) -> None:
        """End its processes."""


class Floor(Subject):
    """Only the writes that nobody can avoid, with bodies that were made beforehand."""

    def __init__(self, releases: Releases) -> None:
        super().__init__(releases)
        self.rendered = {generation: self.render(generation) for generation in (1, 2)}

    def render(self, generation: int) -> tuple[str, list[tuple[str, str]]]:
        """The stored release, and each object's path and body."""
        install = ["helm", "install", PLACEHOLDER, str(self.releases.archive)]
        flags = ["-n", NAMESPACE, "--dry-run=client", "-o", "json", "-f", "-"]
        text = self.plane.command(
            *install, *flags, stdin=json.dumps(values(generation))
        )
        listed = self.plane.command(
            *(
                "kubectl",
                "create",
                "--dry-run=client",
                "-f",
                "-",
                "-o",
                'jsonpath={@}{"\\n"}',
            ),
            stdin=json.loads(text)["manifest"],
        )
        objects = []
        for body in listed.splitlines():
            it = json.loads(body)
            root = "apis" if "/" in it["apiVersion"] else "api"
            plural = it["kind"].lower() + "s"
            path = f"/{root}/{it['apiVersion']}/namespaces/{NAMESPACE}/{plural}"
            objects.append((f"{path}/{it['metadata']['name']}", body))
        packed = base64.b64encode(gzip.compress(text.encode()))
        return base64.b64encode(packed).decode(), objects

    def store(self, name: str, version: int, status: str) -> None:
        """Write a revision's Secret."""
        labels = {
            "name": name,
            "owner": "helm",
            "status": status,
            "version": str(version),
        }
        secret = f"sh.helm.release.v1.{name}.v{version}"
        metadata = json.dumps({"name": secret, "labels": labels})
        data = self.rendered[version][0]
        body = f'{{"metadata":{metadata},"type":"helm.sh/release.v1","data":{{"release":"{data}"}}}}'
        if status == "pending":
            self.plane.send("POST", SECRETS, body)
        else:
            self.plane.send("PUT", f"{SECRETS}/{secret}", body)

    def report(self, name: str, generation: int, ready: str) -> None:
        """Write the least status that says Ready."""
        condition = {
            "type": "Ready",
            "status": ready,
            "reason": "Floor",
            "message": "",
            "lastTransitionTime": "2030-01-01T00:00:00Z",
        }
        patch = {
            "status": {"observedGeneration": generation, "conditions": [condition]}
        }
        self.plane.send("PATCH", f"{RELEASES}/{name}/status", patch, MERGE)

    def write(self, name: str, generation: int) -> None:
        """Six writes, and one for each object."""
        if generation == 1:
            self.releases.create(name)
            held = {"metadata": {"finalizers": ["finalizers.fluxcd.io"]}}
            self.plane.send("PATCH", f"{RELEASES}/{name}", held, MERGE)
        else:
            self.releases.change(name, generation)
        self.report(name, generation, "Unknown")
        self.store(name, generation, "pending")
        for path, body in self.rendered[generation][1]:
            target = path.replace(PLACEHOLDER, name) + "?fieldManager=floor&force=true"
            self.plane.send("PATCH", target, body.replace(PLACEHOLDER, name), APPLY)
        if generation > 1:
            self.store(name, generation - 1, "superseded")
        self.store(name, generation, "deployed")
        self.report(name, generation, "True")

    def roll_out(self, names: list[str], generation: int) -> None:
        in_parallel(lambda name: self.write(name, generation), names)
        self.releases.await_ready(names, generation)

    def cost(self) -> tuple[float, float]:
        return 0, 0


class Helm(Subject):
    """One `helm upgrade --install --wait` for each release. Its memory is that of one process."""

    def __init__(self, releases: Releases) -> None:
        super().__init__(releases)
        self.helm = Path(run(ROOT / "scripts/tools").strip()) / "helm"
        self.usages: list[Any] = []

    def release(self, name: str, generation: int) -> None:
        """Run helm once."""
        file = self.plane.state / f"values-{generation}.json"
        command = [
            self.helm,
            "upgrade",
            "--install",
            name,
            self.releases.archive,
            "-f",
            file,
        ]
        flags = ["--wait", "--timeout=1h", "-n", NAMESPACE]
        settings = {
            "HOME": str(self.plane.state),
            "KUBECONFIG": str(self.plane.kubeconfig),
        }
        silence = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
        words = [*map(str, command), *flags]
        _, status, usage = os.wait4(
            os.posix_spawn(self.helm, words, settings, file_actions=silence), 0
        )
        if status:
            raise RuntimeError(f"helm failed for {name}")
        self.usages.append(usage)

    def roll_out(self, names: list[str], generation: int) -> None:
        file = self.plane.state / f"values-{generation}.json"
        file.write_text(json.dumps(values(generation)))
        in_parallel(lambda name: self.release(name, generation), names)

    def cost(self) -> tuple[float, float]:
        peak = max((it.ru_maxrss for it in self.usages), default=0)
        return sum(it.ru_utime + it.ru_stime for it in self.usages), peak / 1024


class Controller(Subject):
    """Processes that reconcile HelmReleases and their sources. Their costs are added up."""

    def __init__(self, releases: Releases, commands: list[list[str]]) -> None:
        super().__init__(releases)
        self.commands = commands
        self.processes: list[subprocess.Popen[bytes]] = []
        self.start()

    def start(self) -> None:
        """Start them in the order in which they were given."""
        settings = os.environ | {"KUBECONFIG": str(self.plane.kubeconfig)}
        with (self.plane.state / "log/controller.log").open("a") as log:
            self.processes = [
                subprocess.Popen(
                    it, env=settings, cwd=self.plane.state, stdout=log, stderr=log
                )
                for it in self.commands
            ]

    def stop(self) -> None:
        for process in self.processes:
            process.terminate()
            process.wait()

    def roll_out(self, names: list[str], generation: int) -> None:
        if generation == 1:
            in_parallel(self.releases.create, names)
        else:
            in_parallel(lambda name: self.releases.change(name, generation), names)
        self.releases.await_ready(names, generation)

    def mebibytes(self, field: str) -> float:
        """A figure of /proc/PID/status."""
        texts = [Path(f"/proc/{it.pid}/status").read_text() for it in self.processes]
        return sum(int(it.split(f"{field}:")[1].split()[0]) for it in texts) / 1024

    def cost(self) -> tuple[float, float]:
        return cpu_seconds(it.pid for it in self.processes), self.mebibytes("VmHWM")

    def vitals(self) -> dict[str, float]:
        """What must not grow with time."""
        files = sum(len(os.listdir(f"/proc/{it.pid}/fd")) for it in self.processes)
        return {"MiB": round(self.mebibytes("VmRSS"), 1), "open files": files}


def free_address() -> str:
    """A port on loopback that nothing listens on."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return f"127.0.0.1:{listener.getsockname()[1]}"


class Pawl(Controller):
    """With its default settings, and a Lease as when installed. Its peak of memory includes a scrape of the metrics."""

    def __init__(self, releases: Releases, binary: Path) -> None:
        self.metrics = free_address()
        flags = [f"--metrics-addr={self.metrics}", "--health-addr=127.0.0.1:0"]
        flags += [f"--storage-addr={free_address()}", "--storage-path=artifacts"]
        flags += ["--enable-leader-election"]
        super().__init__(releases, [[str(binary), "controller", *flags]])

    def scrape(self) -> str:
        """The page of metrics."""
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        return str(direct.open(f"http://{self.metrics}/metrics").read().decode())

    def cost(self) -> tuple[float, float]:
        self.scrape()
        return super().cost()

    def vitals(self) -> dict[str, float]:
        tasks = int(self.scrape().split("\npawl_tasks ")[1].split()[0])
        return super().vitals() | {"tasks": tasks}
