"""A real kube-apiserver on a sharded EtcdCluster."""

import base64
import collections
import contextlib
import http.client
import itertools
import json
import random
import re
import time

from harness import (
    ETCD_TOOLS,
    NODE,
    STATE,
    Api,
    Short,
    case,
    condition,
    expect,
    path_of,
    resource,
    sh,
    until,
)
from store import Store


def shard(name, *resources, **more):
    return {
        "name": name,
        "replicas": 1,
        "resources": [
            dict(zip(("apiGroup", "resource"), it.split("/"))) for it in resources
        ],
        **more,
    }


class Sharded:
    """The EtcdCluster `main`, and a kube-apiserver on it with the flags from its status."""

    def __init__(self, site, *shards, **spec):
        self.site, self.spec = (
            site,
            {
                "replicas": 1,
                "image": "localhost/etcd:3.5",
                "shards": list(shards),
                **spec,
            },
        )
        site.apply(resource("pawl.dev/v1alpha1", "EtcdCluster", "main", spec=self.spec))
        until("the EtcdCluster", lambda: self.says().startswith("True"), 300)
        self.status = self.object()["status"]
        for name, text in site.get("v1", f"secrets/{self.status['clientSecretName']}")[
            "data"
        ].items():
            (site.folder / name).write_bytes(base64.b64decode(text))
        site.note(self.status["etcdServers"], self.status["etcdServersOverrides"])
        self.start()
        until("the API server", self.is_serving, 180)

    def object(self):
        return self.site.get("pawl.dev/v1alpha1", "etcdclusters/main")

    def says(self, kind="Ready"):
        found = condition(self.object(), kind)
        return f"{found.get('status')} {found.get('reason')}: {found.get('message')}"

    def start(self):
        pki, own, port = STATE / "pki", self.site.folder, random.randrange(3000, 9000)
        self.api = Api(f"{NODE}:{port}")
        self.process = self.site.spawn(
            "apiserver",
            "kube-apiserver",
            f"--etcd-servers={self.status['etcdServers']}",
            f"--etcd-servers-overrides={self.status['etcdServersOverrides']}",
            f"--etcd-cafile={own}/ca.crt",
            f"--etcd-certfile={own}/tls.crt",
            f"--etcd-keyfile={own}/tls.key",
            f"--bind-address={NODE}",
            f"--advertise-address={NODE}",
            f"--secure-port={port}",
            f"--tls-cert-file={pki}/server.crt",
            f"--tls-private-key-file={pki}/server.key",
            f"--client-ca-file={pki}/ca.crt",
            "--service-cluster-ip-range=10.97.0.0/24",
            "--service-account-issuer=https://guest",
            f"--service-account-key-file={pki}/sa.crt",
            f"--service-account-signing-key-file={pki}/sa.key",
        )
        self.site.stack.callback(self.stop)

    def stop(self):
        self.process.kill()
        self.process.wait()

    def is_serving(self, query=""):
        return (
            time.sleep(1)
            or self.api.call("GET", f"/readyz{query}", seconds=20)[0] == 200
        )

    def keys(self, name):
        """How many keys of each kind a shard has, by etcdctl."""
        own, host = (
            self.site.folder,
            f"main{f'-{name}' * (name != 'default')}-client.{self.site.namespace}.svc",
        )
        found = sh(
            ETCD_TOOLS / "etcdctl",
            "get",
            "/registry/",
            "--prefix",
            "--keys-only",
            f"--endpoints=https://{host}:2379",
            f"--cacert={own}/ca.crt",
            f"--cert={own}/tls.crt",
            f"--key={own}/tls.key",
            "--command-timeout=30s",
            "--dial-timeout=30s",
        )
        return collections.Counter(key.split("/")[2] for key in found.split())

    def create(self, kind, name, seconds=20):
        about = {"kind": "ConfigMap", "namespace": "default", "name": "x"}
        api, plural, fields = {
            "Event": ("v1", "events", {"involvedObject": about}),
            "NewEvent": (
                "events.k8s.io/v1",
                "events",
                {
                    "regarding": about,
                    "eventTime": "2030-01-01T00:00:00.000000Z",
                    "reportingController": "example.com/case",
                    "reportingInstance": "a",
                    "action": "Test",
                    "reason": "Test",
                    "type": "Normal",
                },
            ),
            "Lease": ("coordination.k8s.io/v1", "leases", {}),
            "ConfigMap": ("v1", "configmaps", {}),
            "Secret": ("v1", "secrets", {}),
        }[kind]
        status, text = self.api.call(
            "POST",
            path_of(api, "default", plural),
            resource(api, kind.removeprefix("New"), name, **fields),
            seconds=seconds,
        )
        return (
            int(json.loads(text)["metadata"]["resourceVersion"]) if status == 201 else 0
        )


EVENTS = shard("events", "/events", storage={"type": "EmptyDir"})


@case
def shards_route(s):
    """With the flags of the status, each kind is in its shard and in no other, and Routed names what is ignored."""
    etcd = Sharded(
        s,
        EVENTS,
        shard(
            "hot",
            "coordination.k8s.io/leases",
            "/secrets",
            "example.com/widgets",
            "/configmap",
            replicas=3,
        ),
    )
    made = [
        etcd.create(kind, f"{kind.lower()}{i}")
        for kind in ("Event", "NewEvent", "Lease", "Secret", "ConfigMap")
        for i in range(10)
    ]
    keys = {name: etcd.keys(name) for name in ("default", "events", "hot")}
    homes = {
        kind: {name: found[kind] for name, found in keys.items() if found[kind]}
        for kind in ("events", "leases", "secrets", "configmaps")
    }
    figure = (
        f"{sum(map(bool, made))} of 50 made; {homes}; Routed: {etcd.says('Routed')}"
    )
    s.note(s.pawl("etcd", "status", "main"))
    expect(
        all(made)
        and [list(it) for it in homes.values()]
        == [["events"], ["hot"], ["hot"], ["default"]],
        figure,
    )
    expect(
        "widgets" in etcd.says("Routed") and "/configmap " in etcd.says("Routed"),
        figure,
    )
    return figure


@case
def shards_events_lost(s):
    """Without the events shard all else goes on, the documented probe exclusions hold, and it returns empty by itself."""
    etcd = Sharded(s, EVENTS, shard("leases", "coordination.k8s.io/leases"))
    before = max(etcd.create("Event", f"before{i}") for i in range(10))
    s.apply(resource("v1", "ResourceQuota", "none", spec={"hard": {"pods": "0"}}))
    until("the quota", lambda: s.get("v1", "resourcequotas/none").get("status"))
    s.delete_pod("main-events-0")
    until("the pod's end", lambda: "main-events-0" not in s.pods(), 90)
    made = [
        time.sleep(0.5) or etcd.create(kind, f"during{i}")
        for i in range(20)
        for kind in ("ConfigMap", "Lease", "Secret")
    ]
    failing = re.findall(r"\[-\](\S+)", etcd.api.call("GET", "/readyz")[1])
    excused = etcd.is_serving(
        "?exclude=etcd-override-0&exclude=etcd-override-readiness-0"
    )
    s.note(etcd.says(), "|", s.pawl("etcd", "status", "main"))
    figure = f"{sum(map(bool, made))} of 60 other writes; /readyz fails {failing}, passes with exclusions: {excused}; Ready: {etcd.says()}"
    s.api.call("DELETE", path_of("v1", s.namespace, "resourcequotas/none"))
    s.api.call(
        "PATCH",
        path_of(
            "apps/v1", s.namespace, "statefulsets/main-events"
        ),  # ends Kubernetes' own backoff
        {"metadata": {"annotations": {"nudge": "1"}}},
        "merge-patch+json",
    )
    start = time.time()
    after = until(
        "a new event",
        lambda: etcd.create("Event", f"after{random.randrange(9999)}", 5),
        240,
    )
    back = time.time() - start
    until("Ready", lambda: etcd.says().startswith("True"), 120)
    listed = [
        it["metadata"]["name"]
        for it in etcd.api.get("/api/v1/namespaces/default/events")["items"]
    ]
    told = [it for it in s.events("EtcdCluster") if it.startswith("RestartedEmpty")]
    figure += f"; events back after {back:.0f} s, revision {before} to {after}, {sum('before' in it for it in listed)} old ones listed; {told}"
    expect(
        all(made)
        and excused
        and after > before
        and told
        and not any("before" in it for it in listed),
        figure,
    )
    return figure


@case
def shards_events_lose_quorum(s):
    """An EmptyDir shard of three that loses two pods at once comes back without a person, as it does on losing all."""
    etcd = Sharded(s, {**EVENTS, "replicas": 3})
    etcd.create("Event", "before")
    for member in 0, 1:
        s.delete_pod(f"main-events-{member}")
    until("the loss", lambda: not etcd.says().startswith("True"), 90)
    start = time.time()
    with contextlib.suppress(Short):
        until("Ready", lambda: etcd.says().startswith("True"), 120)
    figure = (
        f"after {time.time() - start:.0f} s: {etcd.says()}; a new event is taken: {bool(etcd.create('Event', 'after'))}; "
        f"a ConfigMap: {bool(etcd.create('ConfigMap', 'after'))}"
    )
    if etcd.says().startswith("True"):
        return figure
    s.note(s.pawl("etcd", "restore", "main", "--shard=events", "-y", "--timeout=3m"))
    raise Short(f"{figure}; after that command: {etcd.says()}")


@case
def shards_events_lost_again(s):
    """Each time that the events shard restarts empty, its revision is higher, and an open watch ends or goes on."""
    etcd, revisions, watches, watch = Sharded(s, EVENTS), [], [], None
    for turn in range(3):
        revisions.append(
            until(
                "a new event",
                lambda: etcd.create("Event", f"e{random.randrange(9999)}", 5),
                180,
            )
        )
        if turn:
            with contextlib.suppress(TimeoutError):
                watches.append("hangs")
                watches[-1] = json.loads(watch.readline() or '{"type": "closed"}')[
                    "type"
                ]
        until("Ready", lambda: etcd.says().startswith("True"), 120)
        if turn < 2:
            link = http.client.HTTPSConnection(
                etcd.api.address, context=etcd.api.context, timeout=60
            )
            link.request(
                "GET",
                f"/api/v1/namespaces/default/events?watch=1&resourceVersion={revisions[-1]}",
            )
            watch = link.getresponse()
            s.delete_pod("main-events-0")
            until(
                "the restart",
                lambda: (
                    sum(
                        it.startswith("RestartedEmpty")
                        for it in s.events("EtcdCluster")
                    )
                    > turn
                ),
                120,
            )
    figure = f"revisions {revisions}; watches: {watches}"
    expect(revisions == sorted(set(revisions)) and "hangs" not in watches, figure)
    return figure


@case
def shards_roll_under_load(s):
    """A change to one shard replaces only its pods, and the API server's writes to it go on."""
    hot = shard("hot", "/secrets", replicas=3)
    etcd, made, count = Sharded(s, hot), [], iter(range(10**6))
    before = {name: p["metadata"]["uid"] for name, p in s.pods().items()}
    s.background(
        lambda: made.append((etcd.create("Secret", f"s{next(count)}"), time.time())),
        0.1,
    )

    def replaced():
        return [
            name for name, p in s.pods().items() if p["metadata"]["uid"] != before[name]
        ]

    shards = [
        {**hot, "containerResources": {"requests": {"cpu": "30m", "memory": "128Mi"}}}
    ]
    s.apply(
        resource(
            "pawl.dev/v1alpha1",
            "EtcdCluster",
            "main",
            spec={**etcd.spec, "shards": shards},
        )
    )
    until(
        "the rollout",
        lambda: len(replaced()) >= 3 and etcd.says().startswith("True"),
        300,
    )
    s.halt.set()
    time.sleep(2)
    times = [at for revision, at in made if revision]
    figure = (
        f"replaced {replaced()}; {len(times)} of {len(made)} writes, {etcd.keys('hot')['secrets']} keys, "
        f"longest gap {max(b - a for a, b in itertools.pairwise(times)):.1f} s"
    )
    expect("main-0" not in replaced() and len(times) == len(made), figure)
    return figure


@case
def shards_restore_one(s):
    """A shard on a volume is backed up and restored alone, under a running API server. One on EmptyDir is not backed up."""
    store = Store(s.folder / "s3")
    s.stack.callback(store.stop)
    s.apply(
        resource(
            "v1",
            "Secret",
            "backup",
            stringData={"accesskey": "drill", "secretkey": "drill-key"},
        )
    )
    etcd = Sharded(
        s,
        EVENTS,
        shard("hot", "/secrets"),
        backup={
            "url": "s3://backups/main",
            "endpoint": store.endpoint,
            "secretRef": {"name": "backup"},
        },
    )
    made = [etcd.create("Secret", f"s{i}") for i in range(20)]
    time.sleep(12)
    saved = sorted({key.split("/")[2] for key in store.names()})
    s.api.call(
        "DELETE", path_of("v1", s.namespace, "persistentvolumeclaims/data-main-hot-0")
    )
    s.delete_pod("main-hot-0")
    until(
        "the restore",
        lambda: any(
            it.startswith("Restored: main-hot") for it in s.events("EtcdCluster")
        ),
        240,
    )
    until(
        "a write",
        lambda: etcd.create("Secret", f"after{random.randrange(9999)}", 5),
        120,
    )
    listed = until(
        "a list",
        lambda: etcd.api.get("/api/v1/namespaces/default/secrets").get("items"),
        90,
    )
    kept = sum(it["metadata"]["name"].startswith("s") for it in listed)
    figure = f"the store has {saved}; {kept} of {sum(map(bool, made))} Secrets are back"
    expect(saved == ["default", "hot"] and kept == 20, figure)
    return figure


@case
def shards_day_two(s):
    """As in the design, a shard's storage can change later, as its scheduling can."""

    def refusal(**change):
        spec = {
            "image": "localhost/etcd:3.5",
            "suspend": True,
            "shards": [{**EVENTS, **change}],
        }
        text = s.offer(resource("pawl.dev/v1alpha1", "EtcdCluster", "main", spec=spec))
        return text and json.loads(text)["message"].split(": ")[-1]

    expect(not refusal(), "a valid cluster was refused")
    found = {
        "scheduling": refusal(scheduling={"nodeSelector": {"a": "b"}}),
        "storage": refusal(storage={"type": "PersistentVolume"}),
        "replicas": refusal(replicas=3),
    }
    expect(not found["scheduling"] and not found["storage"], f"refusals: {found}")
    return f"refusals: {found}"
