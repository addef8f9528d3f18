#!/usr/bin/env python3
"""Measure `pawl template` against `helm template` on every chart in a folder.

The two programs take turns, so that a busy machine slows both alike. Each figure is the median
of the runs. Memory is measured in a run of its own, and only if GNU time is installed.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Cost:
    """What one render takes."""

    wall_ms: float
    cpu_ms: float


def find_charts(folder: Path) -> Iterator[Path]:
    """Yield archives and chart folders, but not the subcharts inside them."""
    if folder.suffix == ".tgz" or (folder / "Chart.yaml").is_file():
        yield folder
    elif folder.is_dir():
        for entry in sorted(folder.iterdir()):
            yield from find_charts(entry)


def run_once(command: list[str]) -> Cost | None:
    """Time a command, or return None if it fails."""
    silence = [(os.POSIX_SPAWN_OPEN, fd, os.devnull, os.O_WRONLY, 0) for fd in (1, 2)]
    environment = {**os.environ, "KUBECONFIG": os.devnull}
    start = time.perf_counter()
    pid = os.posix_spawnp(command[0], command, environment, file_actions=silence)
    _, status, usage = os.wait4(pid, 0)
    wall = time.perf_counter() - start
    return None if status else Cost(wall * 1e3, (usage.ru_utime + usage.ru_stime) * 1e3)


def measure(commands: list[list[str]], runs: int) -> list[Cost] | None:
    """Return the median cost of each command, or None if one of them fails."""
    samples: list[list[Cost]] = [[] for _ in commands]
    for _ in range(runs):
        for command, costs in zip(commands, samples, strict=True):
            cost = run_once(command)
            if cost is None:
                return None
            costs.append(cost)
    return [
        Cost(
            statistics.median(cost.wall_ms for cost in costs),
            statistics.median(cost.cpu_ms for cost in costs),
        )
        for costs in samples
    ]


def peak_mib(command: list[str]) -> float | None:
    """Return the peak resident memory. A direct child would inherit this interpreter's."""
    if not shutil.which("time"):
        return None
    with tempfile.NamedTemporaryFile("r") as report:
        timed = ["time", "-f", "%M", "-o", report.name, *command]
        if subprocess.run(timed, capture_output=True, check=False).returncode:
            return None
        return int(report.read()) / 1024


def template(program: str, chart: Path) -> list[str]:
    """Return the command that renders a chart with its default values."""
    return [program, "template", "bench", str(chart.absolute())]


def compare(pawl: str, helm: str, folder: Path, runs: int) -> int:
    """Print a line for each chart, and the geometric means."""
    ratios: dict[str, list[float]] = {"wall": [], "CPU": [], "memory": []}
    print(f"{'chart':44}{'helm ms':>9}{'pawl ms':>9}{'wall':>8}{'CPU':>8}{'memory':>8}")
    for chart in find_charts(folder):
        name = str(chart.relative_to(folder.parent))[-43:]
        commands = [template(helm, chart), template(pawl, chart)]
        costs = measure(commands, runs)
        if costs is None:
            if run_once(commands[0]):
                print(f"{name}: helm renders it, but pawl does not", file=sys.stderr)
                return 1
            print(f"{name:44}skipped: helm refuses it with default values")
            continue
        theirs, ours = costs
        row = {
            "wall": theirs.wall_ms / ours.wall_ms,
            "CPU": theirs.cpu_ms / ours.cpu_ms,
        }
        their_peak, our_peak = map(peak_mib, commands)
        if their_peak and our_peak:
            row["memory"] = their_peak / our_peak
        for measured, ratio in row.items():
            ratios[measured].append(ratio)
        columns = "".join(f"{ratio:7.1f}x" for ratio in row.values())
        print(f"{name:44}{theirs.wall_ms:9.1f}{ours.wall_ms:9.1f}{columns}", flush=True)
    if not ratios["wall"]:
        print(f"no chart in {folder} renders", file=sys.stderr)
        return 1
    means = [statistics.geometric_mean(column) for column in ratios.values() if column]
    title = f"geometric mean of {len(ratios['wall'])} charts"
    print(f"{title:62}" + "".join(f"{mean:7.1f}x" for mean in means))
    return 0


def write_chart(folder: Path, templates: int, values: int) -> None:
    """Write a chart in which each template reads one value, and one more reads them all."""
    (folder / "templates").mkdir(parents=True)
    (folder / "Chart.yaml").write_text("{apiVersion: v2, name: scaled, version: 1.0.0}")
    entries = (
        f"  key{n}: {{name: item-{n}, ports: [80, 443]}}\n" for n in range(values)
    )
    (folder / "values.yaml").write_text("items:\n" + "".join(entries))
    (folder / "templates" / "all.yaml").write_text(
        "all: {{ toYaml .Values | nindent 2 }}"
    )
    for n in range(templates):
        (folder / "templates" / f"{n}.yaml").write_text(
            f'{{{{ define "name{n}" }}}}{{{{ .Release.Name }}}}-{n}{{{{ end }}}}\n'
            f'kind: ConfigMap\nmetadata: {{name: {{{{ include "name{n}" . | quote }}}}}}\n'
            f'port: {{{{ tpl "{{{{ .Values.items.key0.name }}}}-{n}" . }}}}\n'
        )


def scale(pawl: str, runs: int) -> int:
    """Print how the CPU time grows with ten times the templates, and ten times the values."""
    sizes = {
        "templates": [(1_000, 1), (10_000, 1)],
        "values": [(1, 8_000), (1, 80_000)],
    }
    for what, pair in sizes.items():
        with tempfile.TemporaryDirectory() as scratch:
            charts = [Path(scratch, name) for name in ("small", "large")]
            for chart, size in zip(charts, pair, strict=True):
                write_chart(chart, *size)
            costs = measure([template(pawl, chart) for chart in charts], runs)
        if costs is None:
            print(f"pawl cannot render the chart with many {what}", file=sys.stderr)
            return 1
        small, large = (cost.cpu_ms for cost in costs)
        print(
            f"{max(pair[0])} to {max(pair[1])} {what}: "
            f"{small:.1f} to {large:.1f} ms of CPU, {large / small:.1f}x"
        )
    return 0


def main() -> int:
    """Run what the command line asks for."""
    parser = argparse.ArgumentParser(description=__doc__)
    what = parser.add_mutually_exclusive_group(required=True)
    what.add_argument(
        "folder", type=Path, nargs="?", help="holds chart folders or archives"
    )
    what.add_argument(
        "--scaling", action="store_true", help="measure generated charts instead"
    )
    parser.add_argument("--pawl", default="target/release/pawl")
    parser.add_argument("--helm", default="helm")
    parser.add_argument("--runs", type=int, default=5)
    args = parser.parse_args()
    for program in [args.pawl] if args.scaling else [args.pawl, args.helm]:
        if not shutil.which(program):
            parser.error(f"no such program: {program}")
    if args.scaling:
        return scale(args.pawl, args.runs)
    return compare(args.pawl, args.helm, args.folder, args.runs)


if __name__ == "__main__":
    sys.exit(main())
