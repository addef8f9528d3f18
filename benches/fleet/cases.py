"""What is measured. Each case prints its own lines."""

import itertools
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from plane import Plane, Request, in_parallel, summary
from releases import INTERVAL_SECONDS, NAMESPACE, values
from subjects import SECRETS, Controller, Subject

DEPLOYMENTS = f"/apis/apps/v1/namespaces/{NAMESPACE}/deployments"
CHURN_STEPS = 15  # in a minute


@dataclass
class Sample:
    """What some work took."""

    seconds: float = 0
    cpu: float = 0
    requests: list[Request] = field(default_factory=list)


@contextmanager
def measured(subject: Subject, title: str) -> Iterator[Sample]:
    """Time the block on a calm control plane, and print what it took."""
    plane, sample = subject.plane, Sample()
    plane.await_calm()
    cpu, plane_cpu, began = subject.cost()[0], plane.cpu(), time.time()
    yield sample
    sample.seconds, spent = time.time() - began, plane.cpu_since(plane_cpu)
    # The last event may follow the last status, and the floor waits for no Deployment.
    ended = plane.cpu()
    plane.await_calm()
    aftermath = (
        f"{time.time() - began - sample.seconds:.0f} s; {plane.cpu_since(ended)}"
    )
    total, peak = subject.cost()
    sample.cpu, sample.requests = total - cpu, plane.requests(began, time.time())
    writes = sum(it.is_write for it in sample.requests)
    line = f"  {title}: {sample.seconds:.2f} s; {spent}"
    if peak:
        line += f"; own {sample.cpu:.2f} CPU s, peak {peak:.1f} MiB"
        line += f", {writes} writes, {len(sample.requests) - writes} reads"
        line += f"\n    {summary(sample.requests)}"
    print(f"{line}\n    until calm: {aftermath}", flush=True)


def numbered(stem: str, count: int) -> list[str]:
    """Names of one length."""
    return [f"{stem}-{number:05}" for number in range(count)]


def crowd(plane: Plane, count: int) -> None:
    """Fill another namespace with Secrets and pods, half of each."""
    space = "/api/v1/namespaces/default"
    pod = {"spec": {"containers": [{"name": "idle", "image": "none"}]}}
    secret = {"stringData": {"key": "x" * 1024}}

    def add(name: str) -> None:
        plane.send("POST", f"{space}/pods", {"metadata": {"name": name}, **pod})
        plane.send("POST", f"{space}/secrets", {"metadata": {"name": name}, **secret})

    in_parallel(add, numbered("unrelated", count // 2))


def roll_out(subject: Subject, names: list[str], generation: int) -> float:
    """Install or upgrade all, and check that each made one revision. Returns the time."""
    before = subject.releases.count(SECRETS)
    with measured(subject, "install" if generation == 1 else "upgrade") as sample:
        subject.roll_out(names, generation)
    if (made := subject.releases.count(SECRETS) - before) != len(names):
        sys.exit(f"{made} revisions were made, not {len(names)}")
    return sample.seconds


def single(controller: Controller) -> None:
    """The requests of one install."""
    with measured(controller, "one install"):
        controller.roll_out(["single"], 1)


def restart(controller: Controller, names: list[str]) -> None:
    """It has settled when it has made its last request about a release."""
    plane, before = controller.plane, controller.releases.count(SECRETS)
    plane.await_calm()
    controller.stop()
    began = time.time()
    controller.start()
    while True:
        time.sleep(5)
        plane.await_calm()
        requests = plane.requests(began, time.time())
        read = {it.name.split(".")[-2] for it in requests if "sh.helm." in it.name}
        if read >= set(names):
            break
        if time.time() > began + INTERVAL_SECONDS / 2:
            print(f"  restart: {len(set(names) - read)} releases were never read")
            return
    last = max(it.at for it in requests if it.resource in ("secrets", "helmreleases"))
    cpu, peak = controller.cost()
    print(
        f"  restart: settled in {last - began:.2f} s; own {cpu:.2f} CPU s, peak {peak:.1f} MiB; "
        f"{controller.releases.count(SECRETS) - before} new revisions\n    {summary(requests)}"
    )


def idle(controller: Controller) -> None:
    """A whole interval, in which each release has its routine pass."""
    with measured(controller, "idle") as sample:
        time.sleep(INTERVAL_SECONDS * 1.05)
    print(f"    {100 * sample.cpu / sample.seconds:.2f}% of a core")


def chain(controller: Controller) -> None:
    """Ten releases, of which each depends on the one before. The last is made first."""
    names, releases = numbered("link", 10), controller.releases
    with measured(controller, "a chain of 10"):
        for before, name in reversed(list(itertools.pairwise(names))):
            releases.create(name, dependsOn=[{"name": before}])
        releases.create(names[0])
        releases.await_ready(names, 1)


def stuck(controller: Controller) -> None:
    """No node runs their pods, so 200 releases wait. Then comes one that needs none."""
    releases, needy = controller.releases, values(1) | {"replicaCount": 1}
    wanted = releases.count(DEPLOYMENTS) + 200
    in_parallel(
        lambda name: releases.create(name, values=needy), numbered("stuck", 200)
    )
    end = time.monotonic() + INTERVAL_SECONDS
    while missing := max(0, wanted - releases.count(DEPLOYMENTS)):
        if time.monotonic() > end:
            print(f"  {missing} of 200 installs never began, as others waited")
            return
        time.sleep(0.5)
    with measured(controller, "one install behind 200 that wait"):
        controller.roll_out(["healthy"], 1)


def churn(controller: Controller, minutes: int) -> None:
    """At each step a release is made, one is upgraded and one is deleted. Every tenth is broken."""
    releases, began = controller.releases, time.monotonic()
    steps, before = minutes * CHURN_STEPS + 1, releases.count(DEPLOYMENTS)
    for step in range(steps):
        time.sleep(max(0, began + step * 60 / CHURN_STEPS - time.monotonic()))
        if step % CHURN_STEPS == 0:
            print(
                f"  churn, minute {step // CHURN_STEPS}: {controller.vitals()}",
                flush=True,
            )
        if step % 10:
            releases.create(f"churn-{step}")
        else:
            releases.create(f"churn-{step}", timeout="5s", values={"replicaCount": 1})
        if step >= 10:
            releases.change(f"churn-{step - 10}", 2)
        if step >= 20:
            releases.delete(f"churn-{step - 20}")
    left = range(max(0, steps - 20), steps)
    releases.await_ready((f"churn-{it}" for it in left[:-10] if it % 10), 2)
    releases.await_ready((f"churn-{it}" for it in left[-10:] if it % 10), 1)
    controller.plane.await_calm()
    if (found := releases.count(DEPLOYMENTS) - before) != len(left):
        sys.exit(f"churn left {found} Deployments, not {len(left)}")
