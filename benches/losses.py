#!/usr/bin/env python3
"""Lose the volumes of three etcd members under steady writes, and measure what a restore lacks.

Usage: benches/losses.py --pawl target/release/pawl

All members are killed in one instant. With all volumes gone, it gives the age of the oldest write that
was acknowledged and lost. With one left, it compares pawl with `etcd --force-new-cluster` on that volume.
"""

import argparse
import http.client
import os
import random
import shutil
import signal
import statistics
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from backup import Agent, Bench, free_ports, post, running, steady_writes, store, until


def last_write(port: int) -> int:
    """Return the revision of an etcd's newest key, once it serves."""
    newest = {"key": "AA==", "range_end": "AA==", "limit": 1, "serializable": True}
    newest |= {"sort_target": "MOD", "sort_order": "DESCEND"}

    def read() -> int:
        connection = http.client.HTTPConnection("127.0.0.1", port)
        found = post(connection, "/v3/kv/range", newest).get("kvs")
        return int(found[0]["mod_revision"]) if found else 1

    until("etcd", read)
    return read()


def admit(members: list[Agent], member: Agent) -> None:
    """Have a member join, as the controller does."""
    leader, url = members[0], f"http://127.0.0.1:{member.peer}"
    timeline = leader.ask("Report")["state"]["Running"]["timeline"]
    until("the agent", lambda: member.ask("Report")["state"]["Waiting"])
    until("a learner", lambda: leader.grants({"AddLearner": {"peer_url": url}}))
    members.append(member)
    urls = (
        f"{name}=http://127.0.0.1:{it.peer}"
        for name, it in zip("abc", members, strict=False)
    )
    member.ask({"Order": {"Join": {"timeline": timeline, "members": ",".join(urls)}}})
    until("a voter", lambda: leader.grants({"Promote": {"id": member.pulse()["id"]}}))


def crash(
    bench: Bench, folder: str, rate: int, delay: float
) -> tuple[dict[int, float], Path]:
    """Return how old each acknowledged revision was at the crash, and a copy of a follower's data."""
    with ExitStack() as stack:
        members = [stack.enter_context(bench.serving(folder))]
        for name in "bc":
            admit(members, stack.enter_context(bench.agent("backup", folder, name)))
        with steady_writes(members[0], rate) as acknowledged:
            time.sleep(delay)
            for member in members:
                os.killpg(member.pid, signal.SIGKILL)
            crashed = time.monotonic()
        if not acknowledged:
            sys.exit("etcd took no write")
        survivor = shutil.copytree(members[2].volume / "data", bench.root / "survivor")
    return {revision: crashed - at for revision, at in acknowledged}, survivor


def restored(agent: Agent, source: object) -> int:
    """Return the last write that pawl restores."""
    agent.build(source)
    agent.ask({"Order": "Start"})
    return last_write(agent.client)


def forced(bench: Bench, data: Path) -> int:
    """Return the last write that etcd by itself gets from a data directory."""
    client, peer = free_ports(2)
    command = [str(bench.etcd / "etcd"), "--force-new-cluster", f"--data-dir={data}"]
    command += [
        f"--{use}-client-urls=http://127.0.0.1:{client}"
        for use in ["listen", "advertise"]
    ]
    command += [f"--listen-peer-urls=http://127.0.0.1:{peer}"]
    with running(command, bench.root / "forced", {}):
        return last_write(client)


def main() -> None:
    """Run the rounds, and fail if one lost more than it may."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pawl", required=True, type=os.path.abspath)
    parser.add_argument("--losses", type=int, default=20)
    parser.add_argument("--delta-period", type=int, default=1, help="in seconds")
    parser.add_argument("--rate", type=int, default=100, help="writes a second")
    args = parser.parse_args()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("stopped"))
    delays, seconds, shortfalls = random.Random(1), [], []
    with tempfile.TemporaryDirectory() as root, store(Path(root)) as endpoint:
        bench = Bench(args.pawl, Path(root), endpoint)
        bench.delta_period = args.delta_period
        for number in range(args.losses):
            delay = delays.uniform(3, 4) * args.delta_period
            ages, survivor = crash(bench, str(number), args.rate, delay)
            with bench.agent("restoreFrom", str(number)) as agent:
                last = restored(agent, "First")
            seconds.append(
                max((age for it, age in ages.items() if it > last), default=0)
            )
            # With no backup to help it.
            with bench.agent("restoreFrom", "unused", "c", survivor) as agent:
                last = restored(
                    agent, {"Newest": {"use_own_data": True, "at_least": 0}}
                )
            shortfalls.append(max(0, forced(bench, survivor) - last))
            shutil.rmtree(survivor)
            print(
                f"{len(ages)} writes: all volumes cost {seconds[-1]:.2f} s; two cost"
                f" {sum(it > last for it in ages)} writes, {shortfalls[-1]} more than with etcd alone",
                flush=True,
            )
    print(
        f"all volumes: median {statistics.median(seconds):.2f} s, at most {max(seconds):.2f} s"
    )
    print(f"two volumes: {sum(shortfalls)} writes lost that the survivor's disk held")
    if max(seconds) > args.delta_period + 1 or any(shortfalls):
        sys.exit("that is more than a loss may cost")


if __name__ == "__main__":
    main()
