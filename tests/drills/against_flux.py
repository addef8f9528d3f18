"""Puts the same commits through Flux's controllers and through pawl, and compares what comes of them.

Each gets a cluster of its own. FLUX_BIN names a folder with source-controller and kustomize-controller 1.9.
"""

import difflib
import json
import os
import subprocess
import sys
import tempfile

import yaml


def observe(subject, folder):
    record = f"{folder}/{subject}.json"
    script = os.path.join(os.path.dirname(__file__), "observe.py")
    command = ["scripts/cluster", "run", sys.executable, "-B", script, subject, record]
    subprocess.run(command, check=True)
    with open(record) as file:
        return json.load(file)


def main():
    with tempfile.TemporaryDirectory() as folder:
        flux, pawl = observe("flux", folder), observe("pawl", folder)
    differing = [name for name in flux if flux[name] != pawl[name]]
    for name in flux:
        print(
            f"{'DIFFERS' if name in differing else 'same   '} {name}: {flux[name]['Ready']}"
        )
        both = [yaml.safe_dump(it[name]).splitlines(True) for it in (flux, pawl)]
        sys.stdout.writelines(difflib.unified_diff(*both, "flux", "pawl"))
    print(f"{len(flux) - len(differing)} of {len(flux)} commits give the same")
    sys.exit(bool(differing))


main()
