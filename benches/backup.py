#!/usr/bin/env python3
"""Back up and restore etcd with pawl's agent, against SeaweedFS on loopback.

Usage: benches/backup.py --pawl target/release/pawl

It gives the agent's peak memory while it backs up a large database; the time of a restore against a
bare download, gzip and etcdutl; the time of a restore at the worst moment, against etcdutl alone; and
the rate at which small revisions are replayed.
"""

import argparse
import base64
import http.client
import json
import os
import re
import shutil
import signal
import socket
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

TOOLS = Path(__file__).resolve().parent.parent / "scripts" / "tools"
VALUE, KEYS_IN_TRANSACTION, WRITERS, PATIENCE = 8000, 100, 8, 600.0


def tools(group: str) -> Path:
    """Return the folder of some pinned programs."""
    return Path(subprocess.check_output([TOOLS, group], text=True).strip())


def free_ports(count: int) -> list[int]:
    """Return ports that nothing listens on."""
    with ExitStack() as stack:
        held = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0)))
            for _ in range(count)
        ]
        return [one.getsockname()[1] for one in held]


def until(what: str, holds: Callable[[], object]) -> None:
    """Poll, for a limited time."""
    end = time.monotonic() + PATIENCE
    while time.monotonic() < end:
        with suppress(OSError, KeyError, TypeError):
            if holds():
                return
        time.sleep(0.05)
    sys.exit(f"gave up waiting for {what}")


def post(connection: http.client.HTTPConnection, path: str, body: object) -> Any:
    """Exchange JSON."""
    connection.request("POST", path, json.dumps(body))
    answer = connection.getresponse()
    text = answer.read()
    if answer.status != http.client.OK:
        sys.exit(f"{path}: {text.decode()}")
    return json.loads(text)


@contextmanager
def running(
    command: list[str], folder: Path, env: dict[str, str] | None = None
) -> Iterator[int]:
    """Run a program, and end it with its children."""
    folder.mkdir()
    with (folder / "log").open("w") as log:
        process = subprocess.Popen(
            command, cwd=folder, env=env, stdout=log, stderr=log, start_new_session=True
        )
    try:
        yield process.pid
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def store(root: Path) -> Iterator[str]:
    """Run SeaweedFS with the bucket `backup`, and give the URL of its S3 port."""
    ports = free_ports(8)
    flags = "server -dir=. -ip=127.0.0.1 -master.telemetry=false -master.peers=none -s3"
    flags += " -master.volumeSizeLimitMB=1024 -volume.max=100 -volume.minFreeSpace=1MiB"
    flags += " -filer.localSocket=filer.sock -s3.localSocket=s3.sock -s3.port.iceberg=0"
    for at, service in enumerate(["master", "volume", "filer", "s3"]):
        flags += (
            f" -{service}.port={ports[2 * at]} -{service}.port.grpc={ports[2 * at + 1]}"
        )

    keys = [{"accessKey": "bench", "secretKey": "bench"}]
    identities = [
        {"name": "bench", "credentials": keys, "actions": ["Admin"]},
        {"name": "anonymous", "actions": ["Admin"]},
    ]
    (root / "s3.json").write_text(json.dumps({"identities": identities}))
    flags += " -s3.config=../s3.json"

    def takes_writes() -> bool:
        connection = http.client.HTTPConnection("127.0.0.1", ports[6])
        for path in ["/backup", "/backup/probe"]:
            connection.request("PUT", path, b"" if path == "/backup" else b"x" * 5000)
            answer = connection.getresponse()
            answer.read()
        return answer.status == http.client.OK

    with running([str(tools("servers") / "weed"), *flags.split()], root / "weed"):
        until("SeaweedFS", takes_writes)
        yield f"http://127.0.0.1:{ports[6]}"


class Agent:
    """An agent and its etcd."""

    def __init__(self, pid: int, ports: list[int], volume: Path) -> None:
        self.pid, self.volume = pid, volume
        self.client, self.peer, self.control = ports[:3]

    def ask(self, request: object) -> Any:
        """Ask the agent, as the controller does."""
        answer = post(
            http.client.HTTPConnection("127.0.0.1", self.control), "/v1", request
        )
        return answer["Ok"] if "Ok" in answer else sys.exit(answer["Err"])

    def grants(self, request: object) -> bool:
        """Ask for something that etcd may refuse for a while."""
        connection = http.client.HTTPConnection("127.0.0.1", self.control)
        return "Ok" in post(connection, "/v1", request)

    def build(self, source: object = "First") -> float:
        """Have it build and check its data, and return the seconds that this took."""
        until("the agent", lambda: self.ask("Report")["state"]["Waiting"])
        began = time.monotonic()
        self.ask({"Order": {"Found": {"number": 1, "seen": 0, "source": source}}})

        def is_built() -> bool:
            state = self.ask("Report")["state"]
            if "Building" in state and state["Building"]["failure"]:
                sys.exit(state["Building"]["failure"])
            return "Good" in state["Waiting"]

        until("the data", is_built)
        return time.monotonic() - began

    def pulse(self) -> Any:
        """Return what its etcd says."""
        return self.ask("Report")["state"]["Running"]["pulse"]["Ok"]

    def await_saved(self) -> None:
        """Wait until the store has all."""
        until(
            "the backup",
            lambda: (
                self.ask("Report")["backup"]["revision"] == self.pulse()["revision"]
            ),
        )

    def peak_mebibytes(self) -> float:
        """Return the most memory that the agent has had, its program's pages included."""
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(status.split("VmHWM:")[1].split()[0]) / 1024


class Bench:
    """What the measurements share."""

    def __init__(self, pawl: str, root: Path, endpoint: str) -> None:
        self.pawl, self.root, self.endpoint, self.etcd = (
            pawl,
            root,
            endpoint,
            tools("etcd-3.5"),
        )
        self.delta_period = 5

    @contextmanager
    def agent(
        self, role: str, folder: str, name: str = "a", data: Path | None = None
    ) -> Iterator[Agent]:
        """Run an agent that has a folder of the store as its `backup` or `restoreFrom`.

        With `data`, it waits on a copy of that data directory.
        """
        spec = {"url": f"s3://backup/{folder}", "endpoint": self.endpoint}
        spec["deltaPeriod"] = f"{self.delta_period}s"
        place = {
            "spec": spec | {"secretRef": {"name": "keys"}, "fullSchedule": "0 0 1 1 *"},
            "keys": {"accesskey": "bench", "secretkey": "bench"},
        }
        settings, volume = self.root / f"{name}.json", self.root / f"{name}-volume"
        volume.mkdir()
        if data:
            shutil.copytree(data, volume / "data")
        settings.write_text(json.dumps({"shard": "default", role: place}))
        client, peer, control, health = ports = free_ports(4)
        env = {
            "PATH": str(self.etcd),
            "ETCD_NAME": name,
            "PAWL_LEAST_TIMELINE": "2" if data else "0",
            "ETCD_QUOTA_BACKEND_BYTES": str(8 << 30),
        }
        for use, port in [
            ("LISTEN_CLIENT", client),
            ("ADVERTISE_CLIENT", client),
            ("LISTEN_PEER", peer),
            ("INITIAL_ADVERTISE_PEER", peer),
        ]:
            env[f"ETCD_{use}_URLS"] = f"http://127.0.0.1:{port}"
        command = [
            self.pawl,
            "agent",
            "run",
            f"--volume={volume}",
            f"--settings={settings}",
            "--owner=a",
        ]
        command += [
            f"--control-addr=127.0.0.1:{control}",
            f"--health-addr=127.0.0.1:{health}",
        ]
        try:
            with running(command, self.root / name, env) as pid:
                yield Agent(pid, ports, volume)
        finally:
            shutil.rmtree(volume, ignore_errors=True)

    @contextmanager
    def serving(self, folder: str) -> Iterator[Agent]:
        """Run a new etcd that is backed up to a folder."""
        with self.agent("backup", folder) as agent:
            agent.build()
            agent.ask({"Order": "Start"})
            agent.await_saved()
            yield agent

    def restore(self, folder: str) -> float:
        """Return the seconds that pawl takes."""
        os.sync()
        with self.agent("restoreFrom", folder) as agent:
            return agent.build()

    def restore_by_hand(self, url: str) -> list[float]:
        """Return the seconds that curl with gzip takes, and then etcdutl."""
        os.sync()
        url, times = url.replace("s3:/", self.endpoint), []
        with tempfile.TemporaryDirectory(dir=self.root) as folder:
            for command in [
                ["sh", "-c", 'curl --fail --noproxy "*" "$0" | gzip -d >db', url],
                [
                    str(self.etcd / "etcdutl"),
                    "snapshot",
                    "restore",
                    "db",
                    "--data-dir=data",
                ],
            ]:
                began = time.monotonic()
                subprocess.run(command, cwd=folder, capture_output=True, check=True)
                times.append(time.monotonic() - began)
        return times

    def compare(self, case: str, url: str, runs: int) -> None:
        """Print the medians of runs in turn."""
        pairs = [
            (sum(self.restore_by_hand(url)), self.restore("large")) for _ in range(runs)
        ]
        by_hand, pawl = (statistics.median(times) for times in zip(*pairs, strict=True))
        print(
            f"restoring {case}: {pawl:.1f} s against {by_hand:.1f} s, {pawl / by_hand:.2f}x",
            flush=True,
        )


def put(key: str, size: int) -> dict[str, str]:
    """Return a request to put random bytes."""
    encoded = (base64.b64encode(it).decode() for it in [key.encode(), os.urandom(size)])
    return dict(zip(["key", "value"], encoded, strict=True))


def write_small(agent: Agent, revisions: int) -> None:
    """Make revisions that each put 500 bytes, over 1,000 keys."""

    def write(first: int) -> None:
        connection = http.client.HTTPConnection("127.0.0.1", agent.client)
        for number in range(first, revisions, WRITERS):
            post(connection, "/v3/kv/put", put(f"small/{number % 1000}", 500))

    with ThreadPoolExecutor(WRITERS) as pool:
        list(pool.map(write, range(WRITERS)))
    agent.await_saved()


@contextmanager
def steady_writes(agent: Agent, rate: int) -> Iterator[list[tuple[int, float]]]:
    """Put 500 bytes so many times a second, and list the revision and time of each answer."""
    acknowledged: list[tuple[int, float]] = []
    is_over = threading.Event()

    def write(first: int) -> None:
        connection = http.client.HTTPConnection("127.0.0.1", agent.client)
        began, number = time.monotonic(), first
        # The benchmark may kill etcd.
        with suppress(OSError, http.client.HTTPException):
            while not is_over.wait(began + number / rate - time.monotonic()):
                answer = post(
                    connection, "/v3/kv/put", put(f"small/{number % 1000}", 500)
                )
                acknowledged.append(
                    (int(answer["header"]["revision"]), time.monotonic())
                )
                number += WRITERS

    with ThreadPoolExecutor(WRITERS) as pool:
        writers = [pool.submit(write, first) for first in range(WRITERS)]
        try:
            yield acknowledged
        finally:
            is_over.set()
    for writer in writers:
        writer.result()


def worst_moment(bench: Bench, agent: Agent, url: str, rate: int) -> None:
    """Measure a restore from just before the snapshot that the agent takes early is there."""

    def snapshots() -> list[str]:
        """List them through the store, since a report would have a delta saved."""
        connection = http.client.HTTPConnection(bench.endpoint.removeprefix("http://"))
        connection.request("GET", f"/backup?list-type=2&prefix={prefix}")
        return re.findall("<Key>(.*?)</Key>", connection.getresponse().read().decode())

    prefix = url.removeprefix("s3://backup/").split("/full-")[0] + "/full-"
    before = snapshots()
    with steady_writes(agent, rate) as acknowledged:
        until("an early snapshot", lambda: snapshots() != before)
        os.killpg(agent.pid, signal.SIGKILL)
    connection = http.client.HTTPConnection(bench.endpoint.removeprefix("http://"))
    connection.request("DELETE", f"/backup/{snapshots()[-1]}")
    connection.getresponse().read()
    if snapshots() != before:
        sys.exit("cannot delete the early snapshot")
    alone, pawl = bench.restore_by_hand(url)[1], bench.restore("large")
    reached = len(acknowledged) / (acknowledged[-1][1] - acknowledged[0][1])
    print(
        f"restoring at the worst moment, after {len(acknowledged)} writes at {reached:.0f} a second:"
        f" {pawl:.1f} s, {pawl - alone:.1f} s more than etcdutl alone"
    )


def large(bench: Bench, megabytes: int, runs: int, rate: int) -> None:
    """Measure the backup and the restore of a large database."""
    with bench.serving("large") as agent:
        connection, batch = http.client.HTTPConnection("127.0.0.1", agent.client), 0
        while batch % 20 or agent.pulse()["size"] < megabytes * 1_000_000:
            puts = [
                {"requestPut": put(f"{batch}/{at}", VALUE)}
                for at in range(KEYS_IN_TRANSACTION)
            ]
            post(connection, "/v3/kv/txn", {"success": puts})
            batch += 1
        agent.await_saved()
        began, url = time.monotonic(), agent.ask("Snapshot")
        took, size = time.monotonic() - began, agent.pulse()["size"] / 1e6
        print(
            f"backing up {size:.0f} MB: {took:.1f} s, at most {agent.peak_mebibytes():.0f} MiB",
            flush=True,
        )
        other = Bench(
            bench.pawl, Path(tempfile.mkdtemp(dir=bench.root)), bench.endpoint
        )
        other.compare("the snapshot", url, runs)
        write_small(agent, 1000)
        other.compare("it and 1,000 revisions", url, runs)
        if rate:
            worst_moment(other, agent, url, rate)


def replay(bench: Bench, revisions: int) -> None:
    """Measure a restore that is nearly all replay."""
    with bench.serving("small") as agent:
        write_small(agent, revisions)
        if sum(entry["kind"] == "Full" for entry in agent.ask("List")) > 1:
            sys.exit("the agent took a snapshot early, so pass fewer --revisions")
    took = bench.restore("small")
    print(
        f"restoring {revisions} revisions: {took:.1f} s, {revisions / took:.0f} a second"
    )


def main() -> None:
    """Run what the arguments ask for."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pawl", required=True, type=os.path.abspath)
    parser.add_argument("--megabytes", type=int, default=1000, help="0 skips it")
    parser.add_argument("--revisions", type=int, default=30_000, help="0 skips it")
    parser.add_argument(
        "--rate",
        type=int,
        default=500,
        help="writes a second before the worst moment; 0 skips it",
    )
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("stopped"))
    with tempfile.TemporaryDirectory() as root, store(Path(root)) as endpoint:
        bench = Bench(args.pawl, Path(root), endpoint)
        if args.megabytes:
            large(bench, args.megabytes, args.runs, args.rate)
        if args.revisions:
            replay(bench, args.revisions)


if __name__ == "__main__":
    main()
