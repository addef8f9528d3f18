"""Runs the cases of services.py and like_flux.py whose names begin with one of the given words. They need no node."""

import contextlib
import importlib
import sys

from harness import CASES, PAWL, STATE, Short, sh
from mocks import controller_with

WORK = STATE / "specs"


def passes(name):
    try:
        CASES[name](WORK)
        print(f"ok     {name}", flush=True)
        return True
    except Short as short:
        print(f"FAILED {name}: {short}", flush=True)
        return False


def main(*modules):
    for module in modules:
        importlib.import_module(module)
    names = [name for name in CASES if name.startswith(tuple(sys.argv[1:]) or "")]
    WORK.mkdir()
    sh("kubectl", "apply", "--server-side", "-f", "-", stdin=sh(PAWL, "crds"))
    sh("kubectl", "wait", "crd", "--all", "--for=condition=Established")
    passed = 0
    for are_alone in (False, True):
        with contextlib.nullcontext() if are_alone else controller_with(WORK):
            chosen = [it for it in names if hasattr(CASES[it], "is_alone") == are_alone]
            passed += sum(map(passes, chosen))
    print(f"{passed} of {len(names)} passed")
    sys.exit(not names or passed < len(names))


if __name__ == "__main__":
    main("services", "like_flux")
