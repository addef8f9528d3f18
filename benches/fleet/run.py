#!/usr/bin/env python3
"""Measure a fleet of releases of one chart. Each subject gets a fresh control plane.

The floor is a client that only makes the writes that no controller can avoid. Another controller
is given as NAME=COMMAND, once for each of its processes; it finds the cluster in KUBECONFIG.
Another chart needs podinfo's values `replicaCount` and `podAnnotations`, and one Deployment.
"""

import argparse
import os
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import cases
from plane import ROOT, fresh_plane, run
from releases import Releases
from subjects import Controller, Floor, Helm, Pawl, Subject

CASES = ["single", "chain", "install", "upgrade", "restart", "idle", "stuck", "churn"]


def arguments() -> argparse.Namespace:
    """Read the command line."""
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--pawl", type=Path, required=True)
    add("--chart", type=Path, default=ROOT / "charts-testdata/fleet")
    add("--releases", type=int, default=1000)
    add(
        "--subjects",
        nargs="*",
        choices=["floor", "pawl", "helm"],
        default=["floor", "pawl", "helm"],
    )
    add("--other", action="append", default=[], metavar="NAME=COMMAND")
    add("--cases", nargs="+", choices=CASES, default=["install", "upgrade", "restart"])
    add("--unrelated", type=int, default=0, help="Secrets and pods to add first")
    add("--churn-minutes", type=int, default=30)
    return parser.parse_args()


def newest_etcd() -> Path:
    """Only from etcd 3.5.13 on does the API server answer ordinary lists from its cache."""
    try:
        return Path(run(ROOT / "scripts/tools", "etcd-3.5").strip()) / "etcd"
    except subprocess.CalledProcessError:
        return Path(run(ROOT / "scripts/tools").strip()) / "etcd"


def measure(subject: Subject, args: argparse.Namespace) -> dict[str, float]:
    """Run the cases that apply to it. Returns the times that have a floor."""
    names, times = cases.numbered("app", args.releases), {}
    for case in (it for it in CASES if it in args.cases):
        if case in ("install", "upgrade"):
            times[case] = cases.roll_out(subject, names, 1 if case == "install" else 2)
        elif not isinstance(subject, Controller):
            continue
        elif case == "restart":
            cases.restart(subject, names)
        elif case == "churn":
            cases.churn(subject, args.churn_minutes)
        else:
            getattr(cases, case)(subject)
    return times


def main() -> None:
    """Measure each subject in turn."""
    args, etcd = arguments(), newest_etcd()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("stopped"))
    others: dict[str, list[list[str]]] = {}
    for name, _, command in (it.partition("=") for it in args.other):
        others.setdefault(name, []).append(shlex.split(command))
    print(
        f"{args.releases} releases of {args.chart.name}; {run(etcd, '--version').splitlines()[0]}"
    )
    floor: dict[str, float] = {}
    for name in [*args.subjects, *others]:
        print(f"{name} (load average {os.getloadavg()[0]:.1f})", flush=True)
        with fresh_plane(etcd) as plane:
            plane.command("kubectl", "create", "-f", "-", stdin=run(args.pawl, "crds"))
            plane.command(
                "kubectl", "wait", "crd", "--all", "--for=condition=Established"
            )
            cases.crowd(plane, args.unrelated)
            releases = Releases(plane, args.chart.resolve())
            subject: Subject
            if name in others:
                subject = Controller(releases, others[name])
            elif name == "pawl":
                subject = Pawl(releases, args.pawl.resolve())
            else:
                subject = (Floor if name == "floor" else Helm)(releases)
            try:
                subject.warm_up()
                times = measure(subject, args)
            finally:
                subject.stop()
        if name == "floor":
            floor = times
        elif floor:
            ratios = (f"{case} {times[case] / floor[case]:.2f}" for case in floor)
            print(f"  times the floor: {', '.join(ratios)}", flush=True)


if __name__ == "__main__":
    main()
