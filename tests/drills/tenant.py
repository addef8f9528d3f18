"""A namespace with a controller of its own, and a small application to release in it."""

import contextlib
import http.client
import json
import random
import re
import socket
import subprocess
import threading
import time
import urllib.request
from datetime import datetime

from harness import (
    PAWL,
    Api,
    Short,
    condition,
    expect,
    path_of,
    release,
    resource,
    sh,
    until,
)

# A server that is Ready while /tmp/www/ready exists, and echoes on port 7000. SIGTERM, or a POST to
# /cgi-bin/unhealthy, makes it unready and leaves it up. /cgi-bin/broken answers 500.
APP = """apiVersion: v1
kind: Service
metadata: {name: app}
spec: {selector: {app: app}, ports: [{name: http, port: 8080}, {name: echo, port: 7000}]}
---
apiVersion: apps/v1
kind: {{ .Values.kind }}
metadata: {name: app}
spec:
  replicas: {{ .Values.replicas }}
  {{- if eq .Values.kind "StatefulSet" }}
  serviceName: app
  podManagementPolicy: {{ .Values.order | default "OrderedReady" }}
  {{- else }}
  strategy: {rollingUpdate: {maxSurge: 100%, maxUnavailable: 0}}
  {{- end }}
  selector: {matchLabels: {app: app}}
  template:
    metadata: {labels: {app: app, round: "{{ .Values.round }}"}}
    spec:
      terminationGracePeriodSeconds: 1
      containers:
      - name: app
        image: localhost/busybox:test
        imagePullPolicy: Never
        ports: [{containerPort: 8080}]
        readinessProbe: {httpGet: {path: /ready, port: 8080}, periodSeconds: 2, timeoutSeconds: 5, failureThreshold: 1}
        command:
        - sh
        - -c
        - |
          mkdir -p /tmp/www/cgi-bin && cd /tmp/www && hostname >name
          printf '#!/bin/sh\\nrm -f /tmp/www/ready; echo; echo done\\n' >cgi-bin/unhealthy
          printf '#!/bin/sh\\necho Status: 500 No; echo\\n' >cgi-bin/broken
          chmod +x cgi-bin/*
          {{ if not .Values.broken }}touch ready{{ end }}
          trap 'rm -f ready; echo TERM >>signals' TERM
          httpd -p 8080
          nc -ll -p 7000 -e cat &
          while :; do sleep 3600 & wait $!; done
"""


def moment(text):
    return datetime.fromisoformat(
        re.sub(r"(\.\d{6})\d+", r"\1", text).replace("Z", "+00:00")
    ).timestamp()


def is_ready(pod):
    return condition(pod).get("status") == "True"


class Tenant:
    """A namespace with its own controller."""

    def __init__(self, work, name, charts):
        self.namespace = (
            f"{name.replace('_', '-')[:24].strip('-')}-{random.randrange(16**3):03x}"
        )
        self.folder, self.api, self.values, self.spec = (
            work / self.namespace,
            Api(),
            {},
            {},
        )
        self.folder.mkdir()
        self.stack, self.halt = contextlib.ExitStack(), threading.Event()
        self.api.call(
            "POST", "/api/v1/namespaces", resource("v1", "Namespace", self.namespace)
        )
        self.apply(
            resource(
                "source.toolkit.fluxcd.io/v1",
                "HelmRepository",
                "charts",
                spec={"interval": "1h", "url": charts},
            )
        )
        self.start()

    def close(self):
        self.halt.set()
        self.stack.close()
        self.api.call("DELETE", f"/api/v1/namespaces/{self.namespace}")
        with contextlib.suppress(Short):
            until(
                "the finalizers",
                lambda: (
                    not any(
                        self.get(*kind).get("items")
                        for kind in (
                            ("helm.toolkit.fluxcd.io/v2", "helmreleases"),
                            ("pawl.dev/v1alpha1", "rolloutpolicies"),
                        )
                    )
                ),
                45,
            )
        self.kill()

    def note(self, *words):
        print(time.strftime("  %H:%M:%S"), self.namespace, *words, flush=True)

    def spawn(self, name, *command):
        with open(self.folder / f"{name}.log", "a") as log:
            return subprocess.Popen(command, stdout=log, stderr=log)

    def start(self):
        self.process = self.spawn(
            "pawl",
            PAWL,
            "controller",
            "-n",
            self.namespace,
            "--watch-all-namespaces=false",
            "--agent-image=localhost/pawl:dev",
            f"--storage-path={self.folder / 'artifacts'}",
            *[f"--{it}-addr=127.0.0.1:0" for it in ("storage", "metrics", "health")],
        )

    def kill(self):
        self.process.kill()
        self.process.wait()

    def restart(self, down=0):
        self.kill()
        time.sleep(down)
        self.start()

    def pawl(self, *args):
        return subprocess.run(
            [PAWL, *args, "-n", self.namespace],
            text=True,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            check=False,
        ).stdout

    def offer(self, obj):
        """Applies it, and returns the refusal if there is one."""
        plural = re.sub("y$", "ie", obj["kind"].lower()) + "s"
        path = f"{path_of(obj['apiVersion'], self.namespace, plural)}/{obj['metadata']['name']}?fieldManager=case&force=true"
        status, text = self.api.call("PATCH", path, obj, "apply-patch+yaml")
        return None if status in (200, 201) else text

    def apply(self, obj):
        expect(not (refusal := self.offer(obj)), refusal)

    def get(self, api, plural):
        return self.api.get(path_of(api, self.namespace, plural))

    def pods(self):
        return {
            p["metadata"]["name"]: p for p in self.get("v1", "pods").get("items", [])
        }

    def delete_pod(self, name):
        self.api.call("DELETE", path_of("v1", self.namespace, f"pods/{name}"))

    def rounds(self):
        """Such as 1 1 2!, where ! is a pod that is not Ready."""
        return " ".join(
            p["metadata"]["labels"]["round"] + "!" * (not is_ready(p))
            for _, p in sorted(self.pods().items())
        )

    def events(self, kind):
        found = self.get("v1", f"events?fieldSelector=involvedObject.kind={kind}").get(
            "items", []
        )
        return [f"{e['reason']}: {e['message']}" for e in found]

    def release(self, spec=None, **values):
        self.values.update(values)
        self.spec.update(spec or {})
        self.apply(release("app", "app", values=self.values, **self.spec))

    def install(self, kind, replicas, **values):
        self.release(kind=kind, replicas=replicas, round=1, **values)
        until("the install", self.is_released, 180)

    def condition(self, kind="Ready"):
        return condition(
            self.get("helm.toolkit.fluxcd.io/v2", "helmreleases/app"), kind
        )

    def is_released(self):
        return self.condition().get("status") == "True"

    def turns_ready(self, seconds):
        with contextlib.suppress(Short):
            return until("Ready", self.is_released, seconds)

    def says(self, kind="Ready"):
        found = self.condition(kind)
        return f"{kind}={found.get('status')} {found.get('reason')}: {found.get('message')}"

    def history(self):
        found = json.loads(
            sh("helm", "history", "app", "-n", self.namespace, "-o", "json")
        )
        return [
            f"{it['revision']} {it['status']}"
            + " (rollback)" * ("ollback" in it["description"])
            for it in found
        ]

    def revision(self):
        found = self.get("v1", "secrets?labelSelector=owner=helm").get("items", [])
        return max(int(it["metadata"]["labels"]["version"]) for it in found)

    def failure(self, attempt):
        """When that attempt ended."""

        def found():
            retrying = self.condition("Retrying")
            return retrying.get("message", "").startswith(
                f"attempt {attempt} failed"
            ) and moment(retrying["lastTransitionTime"])

        return until(f"failure {attempt}", found, 120)

    def break_upgrade(self, interval="10s", timeout="12s", replicas=2, **values):
        self.install("StatefulSet", replicas, **values)
        self.release(
            {
                "timeout": timeout,
                "upgrade": {
                    "strategy": {"name": "RetryOnFailure", "retryInterval": interval},
                    "remediation": {"retries": 1, "strategy": "rollback"},
                },
            },
            round=2,
            broken=True,
        )
        return self.failure(1)

    def policy(self, kind, delay, path="/cgi-bin/unhealthy", **more):
        self.apply(
            resource(
                "pawl.dev/v1alpha1",
                "RolloutPolicy",
                "app",
                spec={
                    "targetRef": {"kind": kind, "name": "app"},
                    "drain": {
                        "gracefulShutdownDeleteDelaySeconds": delay,
                        "markUnhealthy": {"method": "POST", "port": 8080, "path": path},
                        **more,
                    },
                },
            )
        )

    def verdict(self):
        found = condition(self.get("pawl.dev/v1alpha1", "rolloutpolicies/app"))
        return f"{found.get('status')} {found.get('reason')}: {found.get('message')}"

    def governed(self, kind, replicas, delay, **more):
        """Installs, adds a policy to the running pods, and starts to watch them."""
        self.install(kind, replicas)
        before = {p["metadata"]["uid"] for p in self.pods().values()}
        self.policy(kind, delay, **more)
        until("the policy", lambda: self.verdict().startswith("True"), 60)
        expect(
            before == {p["metadata"]["uid"] for p in self.pods().values()},
            "the policy replaced a pod",
        )
        return Lives(self)

    def background(self, step, pause):
        def run():
            while not self.halt.wait(pause):
                step()

        threading.Thread(target=run, daemon=True).start()


def fetch(host, name):
    with contextlib.suppress(OSError, http.client.HTTPException):
        return (
            urllib.request.build_opener(urllib.request.ProxyHandler({}))
            .open(f"http://{host}:8080/{name}", timeout=5)
            .read()
            .decode()
            .strip()
        )


class Lives:
    """For each pod that runs now: when it left the Service, was stamped, and was deleted, and when a connection that
    was open to it broke. Meanwhile, new connections go through the Service."""

    def __init__(self, site):
        self.site, self.old = site, site.pods()
        self.left, self.stamped, self.deleted, self.cut = {}, {}, {}, {}
        self.links = {
            name: socket.create_connection((p["status"]["podIP"], 7000), 10)
            for name, p in self.old.items()
        }
        self.answers, service = [], site.get("v1", "services/app")["spec"]["clusterIP"]
        until("the Service", lambda: fetch(service, "name"), 60)
        site.background(self.look, 0.4)
        site.background(lambda: self.answers.append(fetch(service, "name")), 0.2)

    def look(self):
        pods, slices = (
            self.site.pods(),
            self.site.get("discovery.k8s.io/v1", "endpointslices").get("items", []),
        )
        serving = {
            e["targetRef"]["uid"]
            for s in slices
            for e in s.get("endpoints") or []
            if e["conditions"].get("ready")
        }
        for name, old in self.old.items():
            uid, now = old["metadata"]["uid"], pods.get(name, {}).get("metadata", {})
            if now.get("uid") != uid or "deletionTimestamp" in now:
                self.deleted.setdefault(name, time.time())
            if uid not in serving:
                self.left.setdefault(name, time.time())
            if now.get("uid") == uid and (
                stamp := now.get("annotations", {}).get("pawl.dev/drain-started-at")
            ):
                self.stamped.setdefault(name, moment(stamp))
            if name not in self.cut:
                try:
                    self.links[name].sendall(b"x")
                    self.links[name].recv(1)[0]
                except (OSError, IndexError):
                    self.cut[name] = time.time()

    def await_stamps(self, count):
        until(f"{count} stamped pods", lambda: len(self.stamped) >= count, 120)
        return min(self.stamped.values())

    def drained(self, count, delay, seconds=120):
        """Waits for that many to go, and checks that each was out of the Service, and kept its connection, for the delay."""
        until(f"{count} deleted pods", lambda: len(self.deleted) >= count, seconds)
        time.sleep(1)
        spans = {
            name: min(at, self.cut.get(name, at)) - self.left.get(name, at)
            for name, at in self.deleted.items()
        }
        figure = (
            f"{len(spans)} deleted, {', '.join(f'{span:.0f}' for span in spans.values())} s after leaving the Service "
            f"(delay {delay}); {len(self.stamped)} stamped; {self.answers.count(None)} of {len(self.answers)} new connections failed"
        )
        expect(len(spans) == count and min(spans.values()) > delay - 3, figure)
        expect(
            all(at - self.stamped[name] >= delay for name, at in self.deleted.items()),
            f"{figure}; early by the stamp",
        )
        return figure
