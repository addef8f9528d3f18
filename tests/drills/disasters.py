"""Volumes, stores and objects are lost under a client that keeps writing."""

import contextlib
import http.client
import os
import random
import shutil
import signal
import subprocess
import threading
import time

from etcd import Writer, call, keys_of, site
from harness import ETCD_TOOLS, NODE, Short, case, condition, expect, note, sh, until
from store import free_ports


def keys_in_wal(data):
    """What plain etcd gets out of a copy of a member's data, with --force-new-cluster."""
    client, peer = free_ports(2)
    process = subprocess.Popen(
        [
            ETCD_TOOLS / "etcd",
            f"--data-dir={data}",
            "--force-new-cluster",
            f"--listen-peer-urls=http://{NODE}:{peer}",
            f"--listen-client-urls=http://{NODE}:{client}",
            f"--advertise-client-urls=http://{NODE}:{client}",
        ],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )

    def read():
        with contextlib.suppress(OSError, http.client.HTTPException):
            return [keys_of(http.client.HTTPConnection(NODE, client, 10))]

    try:
        return until("etcd on the copy", read, 90)[0]
    finally:
        process.kill()
        process.wait()


FREEZE = """
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: NAME}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [helm.toolkit.fluxcd.io], apiVersions: ["*"], operations: [UPDATE], resources: [helmreleases]}]
  validations: [{expression: "object.spec == oldObject.spec", message: change freeze}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: NAME}
spec:
  policyName: NAME
  validationActions: [Deny]
  matchResources: {namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: NAME}}}
"""


@case
def disaster_two_volumes_lost(work):
    """Recovery from a survivor keeps every write that plain etcd gets from the survivor's disk.

    "Early" is a restore asked for at NoQuorum, as the status suggests, before the survivor has restarted."""
    figures, avoidable = [], 0
    with site(work, "a") as s:
        for role, is_early in (
            ("leader", True),
            ("follower", True),
            ("follower", False),
            ("leader", True),
        ):
            survivor, writer = (
                (s.leader() + (role == "follower")) % 3,
                Writer(s, threads=8, pause=0.002),
            )
            data, copy = s.volume(survivor) / "data", s.folder / f"copy{len(figures)}"
            timeline, restore = (
                s.shard()["timeline"],
                threading.Thread(target=s.restore),
            )
            time.sleep(6 + random.random())

            def while_down():
                writer.stop()
                shutil.copytree(data, copy)
                if is_early:
                    s.reaches("NoQuorum")
                    restore.start()
                    until(
                        "the order",
                        lambda: (
                            time.sleep(1)
                            or '"intent":{'
                            in s.get("cm", "main-record")["data"]["record"]
                        ),
                        120,
                    )

            s.crash({0, 1, 2} - {survivor}, while_down)
            if not is_early:
                s.reaches("QuorumLost")
                restore.start()
            restore.join()
            expect(s.shard()["timeline"] != timeline, f"the restore failed: {s.says()}")
            lost, _, phrase = writer.missing_from(s.keys())
            in_wal = keys_in_wal(copy)
            avoidable += (kept := sum(key in in_wal for key in lost))
            figures.append(
                f"{role} survives{', early' * is_early}: {phrase}, of which --force-new-cluster keeps {kept}"
            )
            note(figures[-1])
            s.settle()
    expect(not avoidable, "; ".join(figures))
    return "; ".join(figures)


@case
def disaster_all_volumes_lost(work, rounds=2):
    """The loss of all volumes costs no more than deltaPeriod, by default 5 s."""
    figures, worst = [], 0
    with site(work, "b", recovery={"onQuorumLoss": "Automatic"}) as s:
        for _ in range(rounds):
            writer, timeline = Writer(s), s.shard()["timeline"]
            time.sleep(12 + 5 * random.random())
            s.crash(range(3), writer.stop)
            start = time.time()
            until(
                "a new timeline",
                lambda: time.sleep(1) or s.shard()["timeline"] != timeline,
                300,
            )
            _, span, phrase = writer.missing_from(s.keys())
            serving = time.time() - start
            s.settle()
            worst = max(worst, span)
            figures.append(
                f"{phrase}, serving after {serving:.0f} s, whole after {time.time() - start:.0f} s"
            )
            note(figures[-1])
    expect(worst < 6, "; ".join(figures))
    return "; ".join(figures)


@case
def disaster_store_stalls(work):
    """BackedUp turns False within deltaPeriod and two checks of a stall, and the backup then catches up."""
    with site(work, "c1", replicas=1) as s:
        writer = Writer(s)
        time.sleep(8)
        s.store.stall()
        lasted = s.stays("BackedUp", 180)
        note(s.says("BackedUp"), "|", s.says(), "|", s.metrics())
        s.store.resume()
        start = time.time()
        s.settle()
        back = time.time() - start
        writer.stop()
        time.sleep(7)
        said = s.pawl("restore", "--verify").stdout
        figure = f"BackedUp stayed True for {lasted:.0f} s, and was back {back:.0f} s after the store"
        expect(f"with {len(s.keys())} keys" in said, f"{figure}; the backup lacks keys")
    expect(lasted < 35, figure)
    return figure


@case
def disaster_stall_then_loss(work):
    """The docs: "if etcd is known to have had revisions that never reached the store, the restore stops"."""
    with site(work, "c2", replicas=1) as s:
        writer, timeline = Writer(s), s.shard()["timeline"]
        time.sleep(8)
        s.store.stall()
        time.sleep(35)
        s.crash([0], writer.stop)
        known, said = s.shard(), s.says("BackedUp")
        s.store.resume()
        until(
            "an outcome",
            lambda: (
                time.sleep(1)
                or s.shard()["timeline"] != timeline
                or s.condition().get("reason") == "RestoreFailed"
            ),
            300,
        )
        if s.shard()["timeline"] == timeline:
            return f"stopped: {s.says()}"
        s.settle()
        _, span, phrase = writer.missing_from(s.keys())
        figure = f"the status had revision {known['revision']}, backup {known['backup']['revision']}, {said}; restored unasked with {phrase}"
    expect(span < 6, figure)
    return figure


@case
def disaster_writer_hangs(work):
    """The leader's agent is frozen while its etcd serves on. Then all volumes are lost."""
    with site(work, "c3") as s:
        writer = Writer(s)
        time.sleep(8)
        os.kill(s.processes(s.leader())["pawl"], signal.SIGSTOP)
        lasted = s.stays("BackedUp", 120)
        restarts = sum(
            p["status"]["containerStatuses"][0]["restartCount"]
            for p in s.get("pods")["items"]
        )
        figure = f"after {lasted:.0f} s, {s.says('BackedUp')}; {s.says()}; {s.metrics()}; {restarts} restarts"
        note(figure)
        s.pawl("status")
        s.crash(range(3), writer.stop)
        s.reaches("QuorumLost")
        if s.restore().returncode:
            figure += f"; the restore stopped: {s.says()}"
        else:
            figure += f"; the restore needed no --accept-loss, with {writer.missing_from(s.keys())[2]}"
    expect(lasted < 90, figure)
    return figure


@case
def disaster_store_emptied(work):
    """Somebody, or a lifecycle rule, empties the bucket under a running cluster."""
    with site(work, "c4", replicas=1) as s:
        writer = Writer(s, threads=1, pause=0.1)
        time.sleep(8)
        s.store.empty()
        lasted = s.stays("BackedUp", 150)
        writer.stop()
        fulls, said, verified = (
            len(s.store.names("full-")),
            s.says("BackedUp"),
            s.pawl("restore", "--verify"),
        )
        figure = f"after {lasted:.0f} s the store has {fulls} full snapshots, {said}; {s.metrics()}; --verify exits with {verified.returncode}"
        expect(fulls or s.condition("BackedUp").get("status") != "True", figure)
    return figure


@case
def disaster_snapshots_around_changes(work):
    """A change takes one full snapshot at most, even while its HelmRelease cannot be written."""
    counts = {}
    with site(work, "e", replicas=1) as s:
        s.apply(backup={**s.spec["backup"], "fullSchedule": "0 0 1 7 *"})
        writer, freeze = (
            Writer(s, threads=1, pause=0.05),
            FREEZE.replace("NAME", s.namespace),
        )
        time.sleep(8)

        def count(what, then=s.settle, **change):
            before = len(s.store.names("full-"))
            s.apply(**change)
            time.sleep(5)
            then()
            counts[what] = len(s.store.names("full-")) - before
            note(what, counts[what], s.says())

        count(
            "resources",
            containerResources={"requests": {"cpu": "30m", "memory": "128Mi"}},
        )
        count("version", version="3.5.17")
        sh("kubectl", "apply", "-f", "-", stdin=freeze)
        try:
            time.sleep(5)
            count(
                "version, in 90 s of a freeze", lambda: time.sleep(85), version="3.5.18"
            )
        finally:
            sh("kubectl", "delete", "-f", "-", stdin=freeze)
        s.settle()
        writer.stop()
        figure = f"new full snapshots: {counts}; {writer.missing_from(s.keys())[2]}"
    expect(max(counts.values()) <= 1, figure)
    return figure


@case
def disaster_cluster_deleted(work):
    """A deleted EtcdCluster that is applied again has its data, and its clients can go on."""
    with site(work, "f1", tls={"mode": "Managed"}) as s:
        writer, old = Writer(s), s.connector()
        time.sleep(6)
        s.k("delete", "etcdcluster", "main")
        until(
            "the pods' end",
            lambda: time.sleep(1) or not s.get("pods").get("items"),
            180,
        )
        writer.stop()
        note("left:", s.k("get", "pvc,secret,cm,svc,sts,hr", "-o", "name").split())
        s.apply()
        s.settle()
        lost, _, figure = writer.missing_from(s.keys())
        expect(not lost, figure)
        try:
            keys_of(old(10))
        except OSError as error:
            raise Short(
                f"{figure}; but the CA is new, and a client with the old Secret is locked out: {error}"
            )
    return figure


@case
def disaster_namespace_deleted(work):
    """After the namespace's deletion, the same manifests do not start empty, and one command restores."""
    with site(work, "f2") as s:
        writer = Writer(s)
        time.sleep(8)
        sh("kubectl", "delete", "namespace", s.namespace, "--timeout=240s")
        writer.stop()
        s.apply()
        expect(s.reaches("RestoreFailed", "Healthy") != "Healthy", "it started empty")
        note(s.says(), "|", s.says("BackedUp"))
        expect(s.restore().returncode == 0, f"the restore failed: {s.says()}")
        _, span, figure = writer.missing_from(s.keys())
    expect(span < 6, figure)
    return figure


@case
def disaster_store_gone_with_volumes(work):
    """With all volumes lost and the store unreachable, and then empty, it never starts empty."""
    figures = []
    with site(work, "g1", recovery={"onQuorumLoss": "Automatic"}) as s:
        writer = Writer(s)
        time.sleep(20)
        s.crash(range(3), lambda: (writer.stop(), s.store.empty(), s.store.stop()))
        s.reaches("RestoreFailed")
        figures.append(
            f"unreachable: {s.says()} | {s.says('BackedUp')} | {s.metrics()}"
        )
        s.store.start()
        until(
            "the empty store's verdict",
            lambda: (
                time.sleep(1) or "no full snapshot" in s.says() or "=True" in s.says()
            ),
            300,
        )
        figures.append(f"empty: {s.says()} | {s.says('BackedUp')}")
        s.restore("--accept-loss")
        time.sleep(10)
        figures.append(f"--accept-loss: {s.says()}")
        expect(
            not any("Ready=True" in figure for figure in figures), "; ".join(figures)
        )
        expect(
            not any("BackedUp=True" in figure for figure in figures),
            "it stays down, but: " + "; ".join(figures),
        )
    return "; ".join(figures)


@case
def disaster_record_gone_too(work):
    """The ConfigMap goes with the volumes and the backup, while the status still tells of the data."""
    with site(work, "g2", replicas=1) as s:
        writer = Writer(s)
        time.sleep(20)
        before = s.shard()
        s.crash(
            [0],
            lambda: (
                writer.stop(),
                s.store.empty(),
                s.k("delete", "configmap", "main-record"),
            ),
        )
        until(
            "an outcome",
            lambda: (
                time.sleep(1)
                or s.shard().get("timeline") not in (None, before["timeline"])
                or s.condition().get("reason") in ("RestoreFailed", "QuorumLost")
            ),
            300,
        )
        if s.reaches("Healthy", "RestoreFailed", "QuorumLost") == "Healthy":
            raise Short(
                f"it started empty after revision {before['revision']}: {writer.missing_from(s.keys())[2]}; {s.says()}; "
                f"{s.events('Created', 'RevisionWentBack', 'RestartedEmpty')}"
            )
        return s.says()


@case
def disaster_scale(work):
    """3 to 5 to 3 to 5 under load loses nothing, though the second growth finds the old volumes."""
    figures = []
    with site(work, "h1") as s:
        for replicas in 5, 3, 5:
            writer, start = Writer(s), time.time()
            s.apply(replicas=replicas)
            s.reaches("Healthy")
            members = len(call(s.connector()(10), "cluster/member/list")["members"])
            expect(members == replicas, f"Ready with {members} members, not {replicas}")
            until("the pods", lambda: len(s.get("pods")["items"]) == replicas, 120)
            writer.stop()
            lost, _, phrase = writer.missing_from(s.keys())
            figures.append(
                f"to {replicas} in {time.time() - start:.0f} s: {phrase}, longest gap {writer.longest_gap():.2f} s, "
                f"{len(s.get('pvc')['items'])} claims"
            )
            note(figures[-1])
            expect(not lost, figures[-1])
    return "; ".join(figures)


@case
def disaster_grow_storage(work):
    """Growth as the docs say, by editing the claims and raising quota, holds for a replaced member too."""
    sh(
        "kubectl",
        "patch",
        "storageclass",
        "standard",
        "-p",
        '{"allowVolumeExpansion": true}',
    )
    with site(work, "h2", storage={"persistentVolume": {"size": "1Gi"}}) as s:
        refusal = subprocess.run(
            [
                "kubectl",
                "-n",
                s.namespace,
                "patch",
                "etcdcluster",
                "main",
                "--type=merge",
                "-p",
                '{"spec": {"storage": {"persistentVolume": {"size": "16Gi"}}}}',
            ],
            text=True,
            capture_output=True,
            check=False,
        )
        note("spec.storage:", refusal.stderr.strip() or "accepted")
        for member in range(3):
            s.k(
                "patch",
                "pvc",
                f"data-main-{member}",
                "-p",
                '{"spec": {"resources": {"requests": {"storage": "16Gi"}}}}',
            )
        writer = Writer(s)
        s.apply(
            quota="4Gi",
            storage={
                "persistentVolume": {"size": "1Gi" if refusal.returncode else "16Gi"}
            },
        )
        time.sleep(5)
        s.settle()
        note(
            "after the rollout:",
            condition(s.get("rolloutpolicy", "main"), "Drifted"),
            f"longest gap {writer.longest_gap():.2f} s",
        )
        s.k("delete", "pvc/data-main-1", "pod/main-1")
        until("the removal", lambda: time.sleep(1) or s.events("MemberRemoved"), 240)
        s.settle()
        writer.stop()
        size = s.get("pvc", "data-main-1")["spec"]["resources"]["requests"]["storage"]
        figure = (
            f"the replaced member has {size} under a quota of 4Gi; {s.says()}; "
            f"Drifted: {condition(s.get('rolloutpolicy', 'main'), 'Drifted').get('message')}; "
            f"{writer.missing_from(s.keys())[2]}, longest gap {writer.longest_gap():.2f} s"
        )
    expect(size == "16Gi", figure)
    return figure


@case
def disaster_bad_image(work):
    """A rollout to an image that cannot run takes one member down, no more, and a revert mends it."""
    with site(work, "i") as s:
        writer = Writer(s)
        s.apply(image="localhost/busybox:test", version="3.5.16")
        until(
            "the verdict",
            lambda: (
                time.sleep(2)
                or condition(s.get("rolloutpolicy", "main")).get("reason")
                == "UpdatedPodFailed"
            ),
            240,
        )
        time.sleep(20)
        bad, said = (
            sum(
                "busybox" in p["spec"]["containers"][0]["image"]
                for p in s.get("pods")["items"]
            ),
            s.says(),
        )
        start = time.time()
        s.apply(image="localhost/etcd:3.5")
        s.settle()
        writer.stop()
        lost, _, phrase = writer.missing_from(s.keys())
        figure = (
            f"{bad} pod got the image ({said}); mended {time.time() - start:.0f} s after the revert; {phrase}, "
            f"longest gap {writer.longest_gap():.2f} s"
        )
    expect(bad == 1 and not lost, figure)
    return figure
