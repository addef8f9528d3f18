#!/usr/bin/env python3
"""Write link-order.ld, which puts the code and data of a render side by side in the binary.

It builds pawl, and renders each chart in a folder under valgrind to see which functions run.
Functions that are new since then only stay where the linker would put them anyway.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from render import find_charts, template

ROOT = Path(__file__).resolve().parent.parent
TARGET = "x86_64-unknown-linux-gnu"
# The least share of the charts that must run a function, for each group.
SHARES = (0.7, 0.3, 0.1, 0.0)
# More of one file's data would only push the rest apart.
MAX_DATA_BYTES = 160 << 10
MAP_LINE = re.compile(r"\s*(\w+)\s+\w+\s+(\w+)\s+\d+\s+(/.*):\((\.[^)]*)\)")
# Under valgrind the C library sees neither AVX-512 nor the vDSO.
HIDDEN = (
    *(
        f"{name}-evex*"
        for name in ("memchr", "memcmp", "memrchr", "strchr", "strcmp", "strlen")
    ),
    *(f"{name}-*-unaligned-erms" for name in ("memmove", "memset")),
    *("dl-lookup", "dl-object", "dl-setup_hash", "strcmp-avx2"),
)


@dataclass(frozen=True, order=True)
class Section:
    """A function or some data, as patterns that match it in later builds too."""

    file: str
    name: str


@dataclass(frozen=True, order=True)
class Placed:
    """Where a section is in this build."""

    start: int
    end: int
    section: Section


def build(binary: Path, link_map: Path) -> None:
    """Build as `make build` does, with a map."""
    link = f"RUSTC_ARGS=-C link-arg=-Wl,-Map={link_map}"
    subprocess.run(["make", "build", f"TARGET={TARGET}", link], cwd=ROOT, check=True)
    target = ROOT / os.environ.get("CARGO_TARGET_DIR", "target")
    binary.symlink_to(target / TARGET / "release" / "pawl")


def file_pattern(path: str) -> str:
    """Name an object file without its hashes: by its crate, or by its place in an archive."""
    name = path.rsplit("/", 1)[-1]
    if member := re.fullmatch(r"(.*\.a)\((.*)\)", name):
        return f"*{member[1]}:{member[2]}"
    if library := re.fullmatch(r"(lib\w+)-\w+\.rlib\(\w+-(.*)\)", name):
        return f"*{library[1]}-*:*-{library[2]}"
    if crate := re.match(r"pawl-\w+\.(\w+[-.]).*\.rcgu\.o", name):
        return f"*/pawl-*.{crate[1]}*"
    return f"*/{name}"


def section_pattern(section: str) -> str:
    """Name a section without the hashes of its symbol, or the offsets that depend on them."""
    plain = re.sub(r"\.llvm\.\d+$", "*", section)
    plain = re.sub(
        r"B[0-9A-Za-z]{1,2}_", lambda it: "B".ljust(len(it[0]) - 1, "?") + "_", plain
    )
    return re.sub(r"Cs[0-9A-Za-z]{8,11}_", "Cs*_", plain)


def read_map(link_map: Path) -> list[Placed]:
    """Return all sections, by address."""
    placed = []
    for line in link_map.read_text().splitlines():
        if (found := MAP_LINE.match(line)) and (size := int(found[2], 16)):
            start = int(found[1], 16)
            section = Section(file_pattern(found[3]), section_pattern(found[4]))
            placed.append(Placed(start, start + size, section))
    return sorted(placed)


def trace(binary: Path, chart: Path, scratch: Path) -> set[int]:
    """Return the addresses of the instructions that a render runs."""
    values, report = scratch / "values.yaml", scratch / "callgrind"
    values.write_text("global: {linkOrder: [1]}\n")
    tool = ["valgrind", "--tool=callgrind", "--dump-instr=yes", "--compress-pos=no"]
    flags = ["-n", "bench", "--kube-version", "1.34.3", "-f", str(values)]
    command = [*template(str(binary), chart), *flags, "--set", "global.linkOrder=2"]
    traced = [*tool, f"--callgrind-out-file={report}", *command]
    if subprocess.run(traced, capture_output=True, check=False).returncode:
        return set()
    return {int(at, 16) for at in re.findall(r"(?m)^0x\w+", report.read_text())}


def functions_run(
    binary: Path, placed: list[Placed], folder: Path, scratch: Path
) -> list[list[Section]]:
    """Return the functions that the charts in a folder run, in a group for each of SHARES."""
    starts = [it.start for it in placed]
    runs, uses = 0, Counter[Section]()
    for chart in find_charts(folder):
        addresses = trace(binary, chart, scratch)
        nearest = ((at, placed[bisect_right(starts, at) - 1]) for at in addresses)
        uses.update({it.section for at, it in nearest if it.start <= at < it.end})
        runs += bool(addresses)
    if not runs:
        sys.exit(f"no chart in {folder} renders")
    groups = []
    for share in SHARES:
        groups.append(sorted(it for it, count in uses.items() if count >= share * runs))
        uses -= Counter(dict.fromkeys(groups[-1], runs))
    return [[it for it in group if it.name.startswith(".text")] for group in groups]


def output_section(kind: str, inputs: Iterable[str]) -> str:
    """Return the command that puts some input sections before the others of their kind."""
    lines = "".join(f"  {line}\n" for line in inputs)
    return f"SECTIONS {{ {kind}.render : {{\n{lines}}} }} INSERT BEFORE {kind};\n"


def code_order(groups: list[list[Section]]) -> str:
    """Return the command that orders the functions."""
    inputs = [f"*libc.a:{name}.o(.text*)" for name in HIDDEN]
    for group in groups:
        for file, functions in groupby(group, lambda it: it.file):
            inputs.append(file + "(" + "\n    ".join(it.name for it in functions) + ")")
    return output_section(".text", inputs)


def data_order(kind: str, groups: list[list[Section]], placed: list[Placed]) -> str:
    """Return the command that orders data. Most has no lasting name, and so goes file by file."""
    functions = [it for group in groups[:-1] for it in group]
    data = [it for it in placed if it.section.name.startswith(kind)]
    sizes = Counter[str]()
    for it in data:
        sizes[it.section.file] += it.end - it.start
    # What is written only while the program is loaded has to stay where it is.
    names = (
        f"{kind} {kind}.[!r]* {kind}.r[!e]*" if kind == ".data" else f"{kind} {kind}.*"
    )
    known, inputs = {it.section for it in data}, []
    for function in functions:
        jump_table = Section(function.file, function.name.replace(".text", kind, 1))
        if sizes[function.file] <= MAX_DATA_BYTES:
            inputs.append(f"{function.file}({names})")
        elif jump_table in known:
            inputs.append(f"{function.file}({jump_table.name})")
    return output_section(kind, dict.fromkeys(inputs))


def main() -> None:
    """Run what the command line asks for."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds chart folders or archives")
    folder = parser.parse_args().folder
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        binary, link_map = scratch / "pawl", scratch / "map"
        build(binary, link_map)
        placed = read_map(link_map)
        groups = functions_run(binary, placed, folder, scratch)
    data = "".join(
        data_order(kind, groups, placed) for kind in (".rodata", ".data", ".bss")
    )
    head = "/* Generated by benches/link_order.py. */\n"
    (ROOT / "link-order.ld").write_text(head + code_order(groups) + data)


if __name__ == "__main__":
    main()
