#!/usr/bin/env python3
"""Roll a three-member etcd under a writer, by Kubernetes' RollingUpdate and by pawl in turn.

Run it in the test cluster: scripts/cluster run --node benches/rollout.py --pawl target/release/pawl

A write starts every 20 ms, at each member in turn. It fails over to the next member after 0.3 s,
and fails after 1 s. The gap is the longest time in which no write was acknowledged.
"""

import argparse
import base64
import http.client
import itertools
import json
import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

CHART = Path(__file__).resolve().parent.parent / "charts-testdata" / "etcd"
IMAGE = "localhost/etcd:3.5"
MEMBERS = 3
PERIOD, ATTEMPT, DEADLINE, PATIENCE = 0.02, 0.3, 1.0, 300.0
NO_ANSWER = (OSError, http.client.HTTPException)


def run(*command: str, stdin: str | None = None) -> str:
    """Return what a command prints."""
    return subprocess.run(
        command, input=stdin, stdout=subprocess.PIPE, text=True, check=True
    ).stdout


def until(what: str, holds: Callable[[], object]) -> None:
    """Poll, for a limited time."""
    end = time.monotonic() + PATIENCE
    while time.monotonic() < end:
        with suppress(*NO_ANSWER):
            if holds():
                return
        time.sleep(0.5)
    sys.exit(f"gave up waiting for {what}")


class Etcd:
    """One cluster in a namespace of its own, with a controller if pawl is to roll it."""

    def __init__(self, name: str, pawl: str | None) -> None:
        self.namespace, self.pawl = f"{name}-{os.getpid()}", pawl
        self.controller: subprocess.Popen[bytes] | None = None
        run("kubectl", "create", "namespace", self.namespace)
        chart = [
            "db",
            str(CHART),
            "-n",
            self.namespace,
            "--set",
            "electionMillis=1000,fsync=true",
        ]
        self.kubectl("apply", "-f", "-", stdin=run("helm", "template", *chart))
        if pawl:
            self.restart_controller()
            self.govern("OnDelete")
        self.await_updated(MEMBERS)

    def kubectl(self, *args: str, stdin: str | None = None) -> str:
        """Run kubectl in the namespace."""
        return run("kubectl", "-n", self.namespace, *args, stdin=stdin)

    def get(self, name: str) -> Any:
        """Read an object."""
        return json.loads(self.kubectl("get", name, "-o", "json"))

    def stop_controller(self) -> None:
        """Kill it without warning."""
        if self.controller:
            self.controller.kill()
            self.controller.wait()

    def restart_controller(self) -> None:
        """Kill it, if it runs, and start another."""
        self.stop_controller()
        flags = [
            "--controllers=rollout",
            "--watch-all-namespaces=false",
            "--log-level=error",
        ]
        flags += ["--health-addr=127.0.0.1:0", "--metrics-addr=127.0.0.1:0"]
        self.controller = subprocess.Popen(
            [str(self.pawl), "controller", "-n", self.namespace, *flags]
        )

    def govern(self, strategy: str) -> None:
        """Set the policy's strategy, and wait until the StatefulSet has it."""
        spec = {
            "targetRef": {"kind": "StatefulSet", "name": "db"},
            "etcd": {},
            "updateStrategy": strategy,
        }
        policy = {
            "apiVersion": "pawl.dev/v1alpha1",
            "kind": "RolloutPolicy",
            "metadata": {"name": "db"},
            "spec": spec,
        }
        self.kubectl("apply", "-f", "-", stdin=json.dumps(policy))
        until(
            strategy,
            lambda: self.get("sts/db")["spec"]["updateStrategy"]["type"] == strategy,
        )

    def change(self, image: str = IMAGE) -> None:
        """Outdate every pod."""
        template = {
            "metadata": {"annotations": {"note": str(time.time())}},
            "spec": {"containers": [{"name": "server", "image": image}]},
        }
        self.kubectl(
            "patch", "sts/db", "-p", json.dumps({"spec": {"template": template}})
        )

    def await_updated(self, count: int) -> None:
        """Wait until this many pods are updated, and if that is all, until they are Ready."""

        def holds() -> bool:
            live = self.get("sts/db")
            status = live["status"]
            return (
                status.get("observedGeneration") == live["metadata"]["generation"]
                and status.get("updatedReplicas", 0) >= count
                and (count < MEMBERS or status.get("readyReplicas") == MEMBERS)
            )

        until(f"{count} updated pods", holds)

    def call(self, member: int, path: str, body: object, timeout: float = 2) -> Any:
        """Use etcd's JSON gateway."""
        host = f"db-{member}.db.{self.namespace}.svc.cluster.local."
        connection = http.client.HTTPConnection(host, 2379, timeout=timeout)
        try:
            connection.request("POST", f"/v3/{path}", json.dumps(body))
            response = connection.getresponse()
            if response.status != http.HTTPStatus.OK:
                raise http.client.HTTPException(response.status)
            return json.load(response)
        finally:
            connection.close()

    def lead_from(self, member: int) -> None:
        """Give every case the same leader."""

        def leads() -> bool:
            status = self.call(member, "maintenance/status", {})
            own = status["header"]["member_id"]
            for other in range(MEMBERS) if status.get("leader") != own else []:
                with suppress(*NO_ANSWER):
                    self.call(
                        other, "maintenance/transfer-leadership", {"targetID": own}
                    )
            return bool(status.get("leader") == own)

        until("leadership to move", leads)

    def term(self) -> int:
        """Return the raft term."""
        return int(self.call(1, "maintenance/status", {})["raftTerm"])

    def write(self, number: int) -> float | None:
        """Return when the write was acknowledged, if it was."""
        end = time.monotonic() + DEADLINE
        body = {"key": base64.b64encode(str(number).encode()).decode()}
        for member in range(number, number + 2 * MEMBERS):
            left = end - time.monotonic()
            if left <= 0:
                break
            with suppress(*NO_ANSWER):
                self.call(member % MEMBERS, "kv/put", body, min(ATTEMPT, left))
                return time.monotonic()
        return None


@contextmanager
def no_fault(_: Etcd) -> Iterator[None]:
    """Leave all members healthy."""
    yield


@contextmanager
def crash_loop(etcd: Etcd) -> Iterator[None]:
    """Make member 0 crash until its pod is replaced."""
    etcd.kubectl("exec", "db-0", "--", "touch", "/scratch/crash")
    with suppress(subprocess.CalledProcessError):
        etcd.kubectl("exec", "db-0", "--", "kill", "1")
    until(
        "the crash",
        lambda: etcd.get("pod/db-0")["status"]["containerStatuses"][0]["restartCount"],
    )
    yield


@contextmanager
def cut_off(etcd: Etcd) -> Iterator[None]:
    """Drop the peer traffic of member 0's present pod."""
    address = etcd.get("pod/db-0")["status"]["podIP"]
    drop = ["-p", "tcp", "-m", "multiport", "--ports", "2380", "-j", "DROP"]
    for side in ("-s", "-d"):
        run("iptables", "-w", "-I", "FORWARD", side, address, *drop)
    try:
        yield
    finally:
        for side in ("-s", "-d"):
            run("iptables", "-w", "-D", "FORWARD", side, address, *drop)


def bad_image(etcd: Etcd) -> None:
    """Go to an image that does not exist, and then to one that does."""
    etcd.change("localhost/etcd:missing")
    etcd.await_updated(1)
    time.sleep(5)
    etcd.change()


def kill_controller(etcd: Etcd) -> None:
    """Kill the controller after the first pod."""
    etcd.change()
    etcd.await_updated(1)
    etcd.restart_controller()


def switch(first: str, then: str) -> Callable[[Etcd], None]:
    """Return a rollout that changes its strategy after the first pod."""

    def rollout(etcd: Etcd) -> None:
        etcd.govern(first)
        etcd.change()
        etcd.await_updated(1)
        etcd.govern(then)

    return rollout


@dataclass(frozen=True)
class Case:
    """A fault, and a way to start the rollout."""

    name: str
    fault: Callable[[Etcd], Any] = no_fault
    start: Callable[[Etcd], None] = Etcd.change
    needs_pawl: bool = False


CASES = [
    Case("All healthy"),
    Case("Member 0 crash-looping", fault=crash_loop),
    Case("Member 0 cut off but Ready", fault=cut_off),
    Case("A bad image, then a good one", start=bad_image),
    Case("Controller killed", start=kill_controller, needs_pawl=True),
    Case(
        "OnDelete to RollingUpdate",
        start=switch("OnDelete", "RollingUpdate"),
        needs_pawl=True,
    ),
    Case(
        "RollingUpdate to OnDelete",
        start=switch("RollingUpdate", "OnDelete"),
        needs_pawl=True,
    ),
]


def measure(etcd: Etcd, case: Case) -> str:
    """Return the cells of one row: failed writes, longest gap, elections, duration."""
    etcd.lead_from(1)
    term, done = etcd.term(), threading.Event()

    def write_all() -> list[float | None]:
        with ThreadPoolExecutor(int(DEADLINE / PERIOD) + 10) as pool:
            numbers = itertools.takewhile(
                lambda _: not done.wait(PERIOD), range(int(PATIENCE / PERIOD))
            )
            writes = [pool.submit(etcd.write, number) for number in numbers]
        return [write.result() for write in writes]

    with case.fault(etcd), ThreadPoolExecutor(1) as background:
        began, writer = time.monotonic(), background.submit(write_all)
        try:
            case.start(etcd)
            etcd.await_updated(MEMBERS)
        finally:
            ended = time.monotonic()
            done.set()
    results = writer.result()
    times = sorted(at for at in results if at is not None)
    gap = max(b - a for a, b in itertools.pairwise(sorted([began, *times, ended])))
    failed = f"{len(results) - len(times)} of {len(results)}"
    return f"{failed} | {gap:.2f} s | {etcd.term() - term} | {ended - began:.0f} s"


def main() -> None:
    """Print a Markdown table."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--pawl", required=True, help="the binary")
    parser.add_argument(
        "words", nargs="*", help="run only the cases with these words, in this order"
    )
    args = parser.parse_args()
    pawl = args.pawl
    cases = [case for word in args.words or [""] for case in CASES if word in case.name]
    if "PAWL_CLUSTER_STATE" not in os.environ or "PAWL_TEST_NO_NODE" in os.environ:
        sys.exit(
            "this changes firewall rules, so it runs only under `scripts/cluster run --node`"
        )
    run(
        "kubectl",
        "apply",
        "--server-side",
        "--force-conflicts",
        "-f",
        "-",
        stdin=run(pawl, "crds"),
    )
    run("kubectl", "wait", "--for=condition=Established", "crd", "--all")
    clusters = {"RollingUpdate": Etcd("plain", None), "pawl": Etcd("pawl", pawl)}
    print(
        "| Case | Rolled by | Failed writes | Longest gap | Elections | Duration |\n|---|---|---|---|---|---|"
    )
    try:
        for case, (name, etcd) in itertools.product(cases, clusters.items()):
            if etcd.pawl or not case.needs_pawl:
                print(f"| {case.name} | {name} | {measure(etcd, case)} |", flush=True)
    finally:
        for etcd in clusters.values():
            etcd.stop_controller()
            etcd.kubectl("delete", "sts/db", "--wait=false")


if __name__ == "__main__":
    main()
