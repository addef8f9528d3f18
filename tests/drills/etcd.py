"""An EtcdCluster under an installed pawl, and clients that write to it."""

import base64
import contextlib
import http.client
import itertools
import json
import os
import random
import re
import shutil
import signal
import ssl
import subprocess
import tempfile
import threading
import time
from pathlib import Path

from harness import (
    PAWL,
    Api,
    apply,
    b64,
    condition,
    expect,
    get,
    note,
    path_of,
    resource,
    sh,
    until,
)
from store import Store


class Writer:
    """Puts new keys through the client Service, and records when each was acknowledged."""

    def __init__(self, site, threads=3, pause=0.02):
        self.acks, self.halt, self.prefix = (
            {},
            threading.Event(),
            f"w{next(site.writers)}/",
        )
        self.threads = [
            threading.Thread(
                target=self.run, args=(site.connector(), i, pause), daemon=True
            )
            for i in range(threads)
        ]
        for thread in self.threads:
            thread.start()
        until("the first writes", lambda: len(self.acks) > 10, 60)

    def run(self, connect, number, pause):
        connection = None
        for count in itertools.count():
            if self.halt.wait(pause):
                return
            key = f"{self.prefix}{number}/{count}"
            try:
                connection = connection or connect(2)
                call(connection, "kv/put", key=b64(key), value=b64(key))
                self.acks[key] = time.time()
            except (OSError, http.client.HTTPException):
                connection = None

    def stop(self):
        self.halt.set()
        for thread in self.threads:
            thread.join()

    def longest_gap(self):
        times = sorted(self.acks.values())
        return max(b - a for a, b in itertools.pairwise(times))

    def missing_from(self, keys):
        """The acknowledged keys that are gone, and a phrase about them."""
        lost = [key for key in self.acks if key not in keys]
        span = (
            max(self.acks.values()) - min(self.acks[key] for key in lost) if lost else 0
        )
        return (
            lost,
            span,
            f"{len(lost)} of {len(self.acks)} acknowledged writes lost"
            + f" (the last {span:.2f} s)" * bool(lost),
        )


def call(connection, path, **body):
    connection.request("POST", f"/v3/{path}", json.dumps(body))
    reply = connection.getresponse()
    text = reply.read()
    if reply.status != 200:
        raise OSError(text.decode())
    return json.loads(text)


def keys_of(connection):
    found = call(
        connection, "kv/range", key=b64("w"), range_end=b64("x"), keys_only=True
    )
    return {base64.b64decode(kv["key"]).decode() for kv in found.get("kvs", [])}


class Site:
    """A namespace with the EtcdCluster `main`."""

    def __init__(self, folder, store, spec):
        self.folder, self.namespace, self.store, self.writers = (
            folder,
            folder.name,
            store,
            itertools.count(),
        )
        self.spec = {
            "replicas": 3,
            "image": "localhost/etcd:3.5",
            "tls": {"mode": "Disabled"},
            "backup": {
                "url": "s3://backups/main",
                "endpoint": store.endpoint,
                "secretRef": {"name": "backup"},
            },
            **spec,
        }

    def k(self, *args, **options):
        return sh("kubectl", "-n", self.namespace, *args, **options)

    def get(self, *args):
        return get("-n", self.namespace, *args)

    def pawl(self, *args):
        done = subprocess.run(
            [PAWL, "etcd", args[0], "main", "-n", self.namespace, *args[1:]],
            text=True,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            check=False,
        )
        note(
            "pawl etcd",
            *args,
            "->",
            done.returncode,
            "|",
            " | ".join(done.stdout.strip().splitlines()[-12:]),
        )
        return done

    def restore(self, *flags):
        return self.pawl("restore", "-y", "--timeout=8m", *flags)

    def apply(self, **changes):
        self.spec.update(changes)
        objects = [
            resource(
                "v1",
                "Secret",
                "backup",
                stringData={"accesskey": "drill", "secretkey": "drill-key"},
            ),
            resource("pawl.dev/v1alpha1", "EtcdCluster", "main", spec=self.spec),
        ]
        for each in objects:
            each["metadata"]["namespace"] = self.namespace
        apply(resource("v1", "Namespace", self.namespace), *objects)

    def object(self):
        return Api().get(
            path_of("pawl.dev/v1alpha1", self.namespace, "etcdclusters/main")
        )

    def condition(self, kind="Ready"):
        return condition(self.object(), kind)

    def says(self, kind="Ready"):
        found = self.condition(kind)
        return f"{kind}={found.get('status')} {found.get('reason')}: {found.get('message')}"

    def shard(self):
        return self.object()["status"]["shards"][0]

    def reaches(self, *reasons, seconds=600):
        end = time.time() + seconds
        while (reason := self.condition().get("reason")) not in reasons:
            expect(
                time.time() < end,
                f"not {' or '.join(reasons)} within {seconds} s, but {self.says()}",
            )
            time.sleep(1.5)
        return reason

    def settle(self):
        self.reaches("Healthy")
        until(
            "BackedUp", lambda: self.condition("BackedUp").get("status") == "True", 120
        )

    def stays(self, kind, seconds):
        """For how long the condition is still True, up to a limit."""
        start = time.time()
        while (
            time.time() - start < seconds
            and self.condition(kind).get("status") == "True"
        ):
            time.sleep(1.5)
        return time.time() - start

    def events(self, *reasons):
        found = self.get(
            "events", "--field-selector=involvedObject.kind=EtcdCluster"
        ).get("items", [])
        return [
            f"{e['type']} {e['reason']} x{e.get('count', 1)}: {e['message']}"
            for e in found
            if e["reason"] in reasons or not reasons
        ]

    def metrics(self):
        pod = get("pods", "-n", "flux-system")["items"][0]["metadata"]["name"]
        text = sh(
            "kubectl",
            "get",
            "--raw",
            f"/api/v1/namespaces/flux-system/pods/{pod}:8080/proxy/metrics",
        )
        return dict(
            re.findall(
                rf'^pawl_etcd_(\w+){{.*namespace="{self.namespace}".*}} (\S+)',
                text,
                re.MULTILINE,
            )
        )

    def certificates(self):
        """The client's, as they are now, in a new folder."""
        folder = Path(tempfile.mkdtemp(dir=self.folder))
        for name, text in self.get("secret", "main-client")["data"].items():
            (folder / name).write_bytes(base64.b64decode(text))
        return folder

    def connector(self):
        host = f"main-client.{self.namespace}.svc.cluster.local"
        if self.spec["tls"]["mode"] == "Disabled":
            return lambda timeout: http.client.HTTPConnection(host, 2379, timeout)
        folder = self.certificates()
        context = ssl.create_default_context(cafile=folder / "ca.crt")
        context.load_cert_chain(folder / "tls.crt", folder / "tls.key")
        return lambda timeout: http.client.HTTPSConnection(
            host, 2379, timeout=timeout, context=context
        )

    def keys(self):
        def read():
            with contextlib.suppress(OSError, http.client.HTTPException):
                return [keys_of(connect(20))]

        connect = self.connector()
        return until("a read", read, 60)[0]

    def leader(self):
        return next(
            int(m["name"][-1])
            for m in self.shard()["members"]
            if m.get("role") == "Leader"
        )

    def volume(self, member):
        name = self.get("pvc", f"data-main-{member}")["spec"]["volumeName"]
        return Path(get("pv", name)["spec"]["local"]["path"])

    def processes(self, member):
        """The ids of `pawl` and `etcd` in that pod, found by the pod's own cgroup."""
        uid, found = self.get("pod", f"main-{member}")["metadata"]["uid"], {}
        for entry in Path(os.sep, "proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                name = (entry / "comm").read_text().strip()
                if (
                    name in ("pawl", "etcd")
                    and f"pod{uid}" in (entry / "cgroup").read_text()
                ):
                    found[name] = int(entry.name)
        return found

    def crash(self, destroy, meanwhile=lambda: None):
        """SIGKILL for all members in one instant. They are frozen first, so that none restarts on a half-wiped volume."""
        ids = [
            pid
            for member in range(self.spec["replicas"])
            for pid in self.processes(member).values()
        ]
        volumes = [self.volume(member) for member in destroy]
        for pid in ids:
            os.kill(pid, signal.SIGSTOP)
        meanwhile()
        for entry in [entry for volume in volumes for entry in volume.iterdir()]:
            shutil.rmtree(entry) if entry.is_dir() else entry.unlink()
        for pid in ids:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        note(f"killed all, destroyed the volumes of {list(destroy)}")


@contextlib.contextmanager
def site(work, name, **spec):
    folder = work / f"{name}-{random.randrange(16**4):04x}"
    folder.mkdir()
    store = Store(folder / "s3")
    here = Site(folder, store, spec)
    try:
        here.apply()
        here.settle()
        note(here.namespace, "is Ready and BackedUp")
        yield here
    finally:
        note("\n      ".join(["events:", *here.events()]))
        store.resume()
        sh(
            "kubectl",
            "delete",
            "namespace",
            here.namespace,
            "--wait=false",
            check=False,
        )
        store.stop()
