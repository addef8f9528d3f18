"""What a restore must bring back. Each case has an EtcdCluster of one member."""

import base64
import contextlib
import http.client
import itertools
import json
import random
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from etcd import Site, call, site
from harness import ETCD_TOOLS, Short, b64, case, expect, note, sh, until
from store import Store

EVERYTHING = {"key": b64("\0"), "range_end": b64("\0")}


def lone(work, name, **spec):
    return site(work, name, replicas=1, **spec)


def ask(s, path, **body):
    with contextlib.closing(s.connector()(120)) as connection:
        return call(connection, path, **body)


def eventually(what, action, seconds=60):
    def attempt():
        with contextlib.suppress(OSError, http.client.HTTPException):
            return [action()]

    return until(what, attempt, seconds)[0]


def put(s, key, value="x", **more):
    return int(
        ask(s, "kv/put", key=b64(key), value=b64(value), **more)["header"]["revision"]
    )


def noise(size):
    return base64.b64encode(random.randbytes(size * 3 // 4)).decode()


def under(prefix):
    return {"key": b64(prefix + "/"), "range_end": b64(prefix + "0")}


def revision(s):
    return int(
        eventually("a read", lambda: ask(s, "kv/range", key=b64("none")))["header"][
            "revision"
        ]
    )


def contents(s, **more):
    """Each key with its value, version, revisions and lease."""
    return {
        kv["key"]: kv
        for kv in eventually(
            "a read", lambda: ask(s, "kv/range", **EVERYTHING, **more)
        ).get("kvs", [])
    }


def same(before, after):
    differing = sum(before.get(key) != after.get(key) for key in {*before, *after})
    expect(
        not differing,
        f"{differing} keys differ; there were {len(before)}, and are {len(after)}",
    )
    return f"{len(after)} of {len(before)} keys identical"


def last_revision(name):
    return int(re.findall(r"\d{19}", name)[-1])


def saved(s, wanted, seconds=120):
    until(
        f"revision {wanted} in the store",
        lambda: max(map(last_revision, s.store.names()), default=0) >= wanted,
        seconds,
    )


def lose_volume(s, meanwhile=lambda: None, seconds=240):
    """True if the cluster came back by itself, and False if the restore stopped."""
    timeline = s.shard()["timeline"]
    s.crash([0], meanwhile)
    until(
        "an outcome",
        lambda: (
            time.sleep(1)
            or s.shard()["timeline"] != timeline
            or s.condition().get("reason") == "RestoreFailed"
        ),
        seconds,
    )
    return s.shard()["timeline"] != timeline


def restored(s, meanwhile=lambda: None):
    expect(lose_volume(s, meanwhile), f"the restore stopped: {s.says()}")
    s.settle()


def first_news(s, start):
    """The first answer to a watch from that revision, or {} if it stays silent."""
    with (
        contextlib.closing(s.connector()(8)) as connection,
        contextlib.suppress(TimeoutError),
    ):
        connection.request(
            "POST",
            "/v3/watch",
            json.dumps({"create_request": {**EVERYTHING, "start_revision": start}}),
        )
        for line in connection.getresponse():
            if {"events", "canceled"} & set(news := json.loads(line)["result"]):
                return news
    return {}


def in_parallel(s, path, bodies, threads=4):
    def run(share):
        with contextlib.closing(s.connector()(60)) as connection:
            for body in share:
                call(connection, path, **body)

    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(run, [bodies[at::threads] for at in range(threads)]))


def etcdctl(s, *args, address=None):
    """Unlike the JSON gateway, it is known to etcd by its certificate's name."""
    host, flags = address or f"main-client.{s.namespace}.svc.cluster.local", []
    if is_secure := s.spec["tls"]["mode"] != "Disabled":
        folder = s.certificates()
        flags = [
            f"--cacert={folder}/ca.crt",
            f"--cert={folder}/tls.crt",
            f"--key={folder}/tls.key",
        ]
    return sh(
        ETCD_TOOLS / "etcdctl",
        *args,
        *flags,
        "--dial-timeout=5s",
        "--command-timeout=15s",
        f"--endpoints=http{'s' * is_secure}://{host}:2379",
    )


def works(action):
    with contextlib.suppress(Short, OSError, http.client.HTTPException):
        action()
        return True
    return False


@case
def restore_leases(work):
    """Leases in the snapshot cost the replay no write; each key keeps its lease, and short ones then run out."""
    with lone(work, "r52") as s:
        halt, held = (
            threading.Event(),
            [ask(s, "lease/grant", TTL=4)["ID"] for _ in range(5)],
        )

        def keep_alive():
            while not halt.wait(0.3):
                for lease in held:
                    works(lambda: ask(s, "lease/keepalive", ID=lease))

        threading.Thread(target=keep_alive, daemon=True).start()
        for lease in held:
            put(s, f"held/{lease}", lease=lease)
        for number in range(50):
            put(s, f"brief/{number}", lease=ask(s, "lease/grant", TTL=2)["ID"])
        expect(s.pawl("snapshot").returncode == 0, "no snapshot")
        hour = ask(s, "lease/grant", TTL=3600)["ID"]
        put(s, "hour", lease=hour)
        in_parallel(
            s,
            "kv/put",
            [
                {"key": b64(f"plain/{n % 500}"), "value": b64(str(n))}
                for n in range(6000)
            ],
        )
        until(
            "the brief keys' end",
            lambda: not ask(s, "kv/range", **under("brief")).get("kvs"),
        )
        before, last = contents(s), revision(s)
        saved(s, last)
        restored(s, halt.set)
        figure = same(
            before, contents(s, revision=first_news(s, last)["compact_revision"])
        )
        until(
            "the end of the keys whose holder is gone",
            lambda: not ask(s, "kv/range", **under("held")).get("kvs"),
        )
        granted = ask(s, "lease/timetolive", ID=hour).get("grantedTTL")
        expect(granted == "3600", f"the lease of an hour came back with {granted} s")
    return f"{figure} at revision {last}, {sum('lease' in kv for kv in before.values())} of them leased; the short leases ran out"


@case
def restore_large_revisions(work, count=500_000):
    """Values near the request limit, and one deletion of 500,000 keys (50 MB of names), are backed up and restored."""
    with lone(work, "r53") as s:
        names = [b64(f"many/{n:095}") for n in range(count)]
        in_parallel(
            s,
            "kv/txn",
            [
                {
                    "success": [
                        {"request_put": {"key": name}} for name in names[at : at + 125]
                    ]
                }
                for at in range(0, count, 125)
            ],
            threads=2,
        )
        expect(s.pawl("snapshot").returncode == 0, "no snapshot")
        for number in range(4):
            put(s, f"large/{number}", noise(1_500_000))
        deleted = ask(s, "kv/deleterange", **under("many"))["deleted"]
        last, before = put(s, "after"), contents(s)
        saved(s, last, 180)
        note(f"{deleted} keys deleted;", s.says("BackedUp"))
        restored(s)
        return f"{deleted} keys deleted in one revision; {same(before, contents(s))}"


@case
def restore_full_database(work):
    """A full database is backed up and restored; after a deletion and a compaction the alarm goes unaided, however little is left."""
    figures = []
    with lone(work, "r54", quota="16Mi") as s:

        def fill():
            """A defragmentation may make room after the first refusal."""
            numbers = itertools.count()
            until(
                "the alarm",
                lambda: (
                    not works(lambda: put(s, f"fill/{next(numbers)}", noise(500_000)))
                    and s.condition().get("reason") == "Alarm"
                ),
                150,
            )

        def defragmentations():
            return s.k("logs", "main-0").count('"finished defragment"')

        def free(*prefixes):
            runs = defragmentations()
            last = [ask(s, "kv/deleterange", **under(prefix)) for prefix in prefixes][
                -1
            ]["header"]["revision"]
            ask(s, "kv/compaction", revision=last, physical=True)
            is_writable = works(
                lambda: eventually("a write", lambda: put(s, "again"), 60)
            )
            status = ask(s, "maintenance/status")
            figures.append(
                f"with {status['dbSizeInUse']} of {status['dbSize']} bytes in use: writable within 60 s {is_writable}, "
                f"{defragmentations() - runs} defragmentation(s), {s.says()}"
            )
            note(figures[-1])
            return is_writable

        for number in range(4):
            put(s, f"keep/{number}", noise(500_000))
        fill()
        expect(s.pawl("snapshot").returncode == 0, "no snapshot under the alarm")
        before = contents(s)
        expect(lose_volume(s), f"the restore stopped: {s.says()}")
        figures.append(f"restored under the alarm with {same(before, contents(s))}")
        expect(free("fill"), "; ".join(figures))
        s.settle()
        fill()
        if not (is_right := free("fill", "keep")):
            etcdctl(s, "alarm", "disarm")
            figures.append(
                f"writable after `etcdctl alarm disarm` {works(lambda: put(s, 'again'))}"
            )
    expect(is_right, "; ".join(figures))
    return "; ".join(figures)


@case
def restore_after_compaction(work):
    """When a compaction, at a deletion, outruns the backup, a full snapshot mends it unaided and no deleted key returns."""
    with lone(work, "r56") as s:
        for number in range(20):
            last = put(s, f"old/{number}")
        saved(s, last)
        fulls = len(s.store.names("full-"))
        s.store.stop()
        for number in range(20):
            put(s, f"new/{number}")
        ask(
            s,
            "kv/compaction",
            revision=ask(s, "kv/deleterange", **under("old"))["header"]["revision"],
            physical=True,
        )
        last = revision(s)
        s.crash([])
        time.sleep(3)
        s.store.start()
        saved(s, last, 180)
        eventually("a write", lambda: put(s, "later"))
        before = contents(s)
        saved(s, revision(s))
        fulls = len(s.store.names("full-")) - fulls
        restored(s)
        return f"{fulls} new full snapshot(s); {same(before, contents(s))}"


@case
def restore_ends_watches(work):
    """After each restore, a watch from any earlier revision, even a lost one, ends as compacted; no revision is used twice."""
    figures = []
    with lone(work, "r57") as s:
        for turn in range(2):
            kept = eventually("a write", lambda: put(s, f"kept/{turn}"))
            saved(s, kept)
            seen = [put(s, f"late/{turn}/{number}") for number in range(30)][-1]
            restored(s)
            lost = 30 - len(
                eventually(
                    "a read", lambda: ask(s, "kv/range", **under(f"late/{turn}"))
                ).get("kvs", [])
            )
            now = put(s, "next")
            expect(now > seen, f"revision {now} came after {seen}")
            for start in kept, kept + 1, seen + 1:
                expect(
                    "compact_revision" in (news := first_news(s, start)),
                    f"a watch from {start} got {news or 'nothing'}",
                )
            figures.append(
                f"revision {seen}, then {now}, with {lost} writes rolled back"
            )
    return "; ".join(figures) + "; 6 of 6 watches ended as compacted"


@case
def restore_shared_url(work):
    """Of two clusters made at once with one backup URL, one is backed up, the other says why not, and neither gets the other's keys."""
    (work / (name := f"r58-{random.randrange(16**4):04x}")).mkdir()
    store, sites = Store(work / name / "s3"), []
    try:
        for letter in "ab":
            (work / f"{name}-{letter}").mkdir()
            sites.append(Site(work / f"{name}-{letter}", store, {"replicas": 1}))
        with ThreadPoolExecutor() as pool:
            list(pool.map(Site.apply, sites))
        running = [
            s
            for s in sites
            if s.reaches("Healthy", "RestoreFailed", seconds=180) == "Healthy"
        ]
        for s in running:
            eventually("a write", lambda: put(s, "owner", s.namespace))
        time.sleep(40)
        backed = [s for s in sites if s.condition("BackedUp").get("status") == "True"]
        figure = (
            f"{len(running)} run; the store has {len({key.split('/')[-2] for key in store.names()})} timeline(s) and "
            f"{len(store.names('full-'))} full snapshot(s); "
            + "; ".join(f"{s.says()} | {s.says('BackedUp')}" for s in sites)
        )
        note(figure)
        for s in running:
            before = contents(s)
            if lose_volume(s):
                figure += f"; restored with {same(before, contents(s))}"
            else:
                figure += f"; the restore stopped: {s.says()}"
                expect(s not in backed, figure)
        expect(len(backed) == 1, figure)
        return figure
    finally:
        for s in sites:
            sh(
                "kubectl",
                "delete",
                "namespace",
                s.namespace,
                "--wait=false",
                check=False,
            )
        store.stop()


@case
def restore_authentication(work):
    """With etcd's authentication turned on, the backup goes on, and a restore brings back the keys, the users and the switch."""
    figures, is_right = [], True
    with lone(work, "r59", tls={"mode": "Managed"}) as s:
        for words in (
            "user add root:one",
            "user grant-role root root",
            "user add app:two",
            "role add app",
            "role grant-permission app readwrite app/ --prefix",
            "user grant-role app app",
            "put private x",
        ):
            etcdctl(s, *words.split())
        time.sleep(15)
        for by_hand in False, True:
            fulls = len(s.store.names("full-"))
            etcdctl(s, "auth", "enable")
            expect(
                not works(lambda: etcdctl(s, "get", "private", "--user=app:two")),
                "app reads outside its role",
            )
            time.sleep(20)
            if by_hand:
                expect(s.pawl("snapshot").returncode == 0, "no snapshot")
            saved(
                s,
                json.loads(etcdctl(s, "put", f"app/{by_hand}", "y", "-wjson"))[
                    "header"
                ]["revision"],
            )
            read = lambda: json.loads(etcdctl(s, "get", "", "--prefix", "-wjson"))[
                "kvs"
            ]
            before, fulls = read(), len(s.store.names("full-")) - fulls
            restored(s)
            until("a read", lambda: works(read), 60)
            is_on = "true" in etcdctl(s, "auth", "status")
            intrudes = works(lambda: etcdctl(s, "get", "private", "--user=app:two"))
            figures.append(
                f"{fulls} full snapshot(s) after `auth enable`{' (by hand)' * by_hand}: keys the same {read() == before}, "
                f"users {etcdctl(s, 'user', 'list').split()}, authentication on {is_on}, "
                f"app reads outside its role {intrudes}, {s.says()}"
            )
            note(figures[-1])
            is_right &= is_on and not intrudes and read() == before
    expect(is_right, "; ".join(figures))
    return "; ".join(figures)
