"""Runs the cases of one suite whose names begin with one of the given words, JOBS (default 3) at once.

A case returns what it measured, or raises Short when pawl does the wrong thing.
Signals go only to processes of the case's own pods.
"""

import importlib
import os
import sys
import traceback
from concurrent.futures import ThreadPoolExecutor

from harness import CASES, PAWL, STATE, Short, serve, sh, write_chart
from tenant import APP, Tenant

WORK = STATE / "drills"


def etcd():
    sh(PAWL, "install", "--image", "localhost/pawl:dev")
    return lambda name: CASES[name](WORK)


def workloads():
    sh("kubectl", "apply", "--server-side", "-f", "-", stdin=sh(PAWL, "crds"))
    sh("kubectl", "wait", "crd", "--all", "--for=condition=Established")
    sh("kubectl", "apply", "-f", "config/admission")
    repository = WORK / "charts"
    sh("helm", "package", write_chart(repository / "app", main=APP), "-d", repository)
    sh("helm", "repo", "index", repository)
    charts = serve(repository)

    def run(name):
        tenant = Tenant(WORK, name, charts)
        try:
            return CASES[name](tenant)
        finally:
            tenant.close()

    return run


SUITES = {
    "etcd": (etcd, ["disasters", "restores"]),
    "workloads": (workloads, ["retries", "drains", "shards"]),
}


def passes(run, name):
    try:
        print(f"ok     {name}: {run(name)}", flush=True)
        return True
    except (Short, OSError, KeyError):
        print(f"FAILED {name}: {traceback.format_exc()}", flush=True)
        return False


def main():
    prepare, modules = SUITES[sys.argv[1]]
    for module in modules:
        importlib.import_module(module)
    names = [name for name in CASES if name.startswith(tuple(sys.argv[2:]) or "")]
    if not names:
        sys.exit(f"no such case; there are {', '.join(CASES)}")
    WORK.mkdir()
    sh("scripts/cluster", "load", STATE, "target/pawl-image.tar")
    run = prepare()
    with ThreadPoolExecutor(int(os.environ.get("JOBS", "3"))) as pool:
        passed = sum(pool.map(lambda name: passes(run, name), names))
    print(f"{passed} of {len(names)} passed")
    sys.exit(passed < len(names))


main()
