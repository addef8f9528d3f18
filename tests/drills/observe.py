"""observe.py flux|pawl FILE: runs the commits of commits.py, and writes down the objects, inventories and conditions."""

import contextlib
import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from commits import HISTORIES
from harness import PAWL, STATE, apply, condition, get, resource, sh, until
from mocks import SOURCE, controller_with, free_ports, git, git_backend, listen, running

WORK = STATE / "observed"
BY_THE_SERVER = ("uid", "resourceVersion", "creationTimestamp", "managedFields")


@contextlib.contextmanager
def flux():
    folder, port = Path(os.environ["FLUX_BIN"]), free_ports(1)[0]
    quiet = ["--metrics-addr=0", "--health-addr=127.0.0.1:0"]
    storage = [f"--storage-{it}=127.0.0.1:{port}" for it in ("addr", "adv-addr")]
    (WORK / "artifacts").mkdir()
    storage.append(f"--storage-path={WORK / 'artifacts'}")
    with (
        running(WORK, folder / "source-controller", *quiet, *storage),
        running(WORK, folder / "kustomize-controller", *quiet),
    ):
        yield


def commit(repo, files):
    """The same files give the same commit in each run. None removes a file."""
    for name, text in files.items():
        path = repo / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink() if text is None else path.write_text(text)
    git(repo, "add", ".")
    git(repo, "commit", "--allow-empty", "-m", "change", "--date=2030-01-01T00:00:00Z")
    return git(repo, "rev-parse", "HEAD")


def live(entry):
    """The object of an inventory's entry, without what differs from cluster to cluster."""
    namespace, name, group, kind = entry["id"].split("_")
    found = get(
        f"{kind}.{entry['v']}.{group}",
        name,
        "-n",
        namespace or "default",
        "--show-managed-fields",
    )
    if not found or "deletionTimestamp" in found["metadata"]:
        return None
    metadata = found["metadata"]
    writers = {
        it["manager"]
        for it in metadata.get("managedFields", [])
        if "subresource" not in it
    }
    found["metadata"] = {
        name: it for name, it in metadata.items() if name not in BY_THE_SERVER
    }
    if group != "cases.test":
        found.pop("status", None)
    return {**found, "writers": sorted(writers)}


def follow(name):
    repo, spec, entries, seen = WORK / name, {}, {}, {}
    sh("git", "init", "-b", "main", repo)
    url = f"{listen(git_backend(repo))}/.git"
    apply(resource("v1", "Namespace", name))
    for number, (files, change) in enumerate(HISTORIES[name], 1):
        revision = commit(repo, files)
        source = resource(
            SOURCE,
            "GitRepository",
            name,
            spec={"interval": "1h", "url": url, "ref": {"commit": revision}},
        )
        spec = {
            "interval": "1h",
            "prune": True,
            "targetNamespace": name,
            "sourceRef": {"kind": "GitRepository", "name": name},
            **spec,
            **change,
        }
        own = resource(
            "kustomize.toolkit.fluxcd.io/v1",
            "Kustomization",
            name,
            spec={**spec, "suspend": True},
        )
        apply(own, source)
        until(
            "the commit",
            lambda: condition(get("gitrepo", name)).get("status") == "True",
            60,
        )
        apply({**own, "spec": spec})

        def settled():
            found = get("ks", name)
            is_tried = (
                found.get("status", {})
                .get("lastAttemptedRevision", "")
                .endswith(revision)
            )
            return (
                is_tried
                and condition(found).get("status") in ("True", "False")
                and found
            )

        found = until(f"a verdict on commit {number} of {name}", settled, 90)
        inventory = found["status"].get("inventory", {}).get("entries") or []
        entries |= {it["id"]: it for it in inventory}
        verdicts = {
            kind: condition(found, kind)
            for kind in ("Ready", "Healthy", "Reconciling", "Stalled")
        }
        seen[f"{name} {number}"] = {
            **{
                kind: it and f"{it['status']}/{it['reason']}"
                for kind, it in verdicts.items()
            },
            "lastAppliedRevision": found["status"].get("lastAppliedRevision"),
            "inventory": sorted(f"{it['id']} {it['v']}" for it in inventory),
            "objects": {key: live(it) for key, it in entries.items()},
        }
    return seen


def main(subject, record):
    WORK.mkdir()
    sh("kubectl", "apply", "--server-side", "-f", "-", stdin=sh(PAWL, "crds"))
    sh("kubectl", "wait", "crd", "--all", "--for=condition=Established")
    with (
        flux() if subject == "flux" else controller_with(WORK),
        ThreadPoolExecutor(3) as pool,
    ):
        seen = {
            name: it
            for each in pool.map(follow, HISTORIES)
            for name, it in each.items()
        }
    Path(record).write_text(json.dumps(seen))


main(*sys.argv[1:])
