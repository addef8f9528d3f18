"""Install conda-forge packages without micromamba: conda_install.py PREFIX SCRATCH PINS..."""

import asyncio
import os
import sys
from pathlib import Path

import rattler  # type: ignore[import-not-found]


async def install(prefix: Path, scratch: Path, pins: list[str]) -> None:
    records = await rattler.solve(
        ["conda-forge"],
        pins,
        gateway=rattler.Gateway(cache_dir=scratch / "repodata"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(
        records, prefix, cache_dir=scratch / "pkgs", show_progress=sys.stderr.isatty()
    )


if __name__ == "__main__":
    asyncio.run(install(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:]))
    # rattler's threads can crash the interpreter while it shuts down.
    os._exit(0)
