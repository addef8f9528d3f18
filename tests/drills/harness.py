"""What the drills share. They run inside the network of a cluster from scripts/cluster."""

import base64
import contextlib
import functools
import http.client
import http.server
import json
import os
import ssl
import subprocess
import threading
import time
from pathlib import Path

import yaml

STATE = Path(os.environ["PAWL_CLUSTER_STATE"])


PAWL = Path(os.environ["PAWL"]).resolve()


ETCD_TOOLS = Path(os.environ.get("ETCD_TOOLS", ""))


NODE = "10.244.0.1"  # the test node, inside the cluster's own network namespace


CASES = {}


def case(function):
    CASES[function.__name__] = function
    return function


class Short(Exception):
    """The product fell short."""


def sh(*args, stdin=None, check=True):
    done = subprocess.run(
        list(map(str, args)), input=stdin, text=True, capture_output=True, check=False
    )
    if check and done.returncode:
        raise Short(
            f"{Path(str(args[0])).name} {args[1]}: {' '.join(done.stderr.split())[-300:]}"
        )
    return done.stdout


def expect(holds, what):
    if not holds:
        raise Short(what)


def until(what, probe, seconds=30):
    end = time.time() + seconds
    while not (found := probe()):
        expect(time.time() < end, f"not within {seconds} s: {what}")
        time.sleep(0.3)
    return found


def apply(*objects):
    sh(
        "kubectl",
        "apply",
        "--server-side",
        "--force-conflicts",
        "-f",
        "-",
        stdin=yaml.safe_dump_all(objects),
    )


def get(*args):
    return json.loads(
        sh("kubectl", "get", *args, "--ignore-not-found", "-o", "json") or "{}"
    )


def condition(obj, kind="Ready"):
    current = obj.get("metadata", {}).get("generation")
    found = [
        c
        for c in obj.get("status", {}).get("conditions", [])
        if c["type"] == kind and c.get("observedGeneration", current) == current
    ]
    return found[0] if found else {}


def resource(api, kind, name, **fields):
    return {"apiVersion": api, "kind": kind, "metadata": {"name": name}, **fields}


def release(name, chart, **spec):
    source = {"chart": chart, "sourceRef": {"kind": "HelmRepository", "name": "charts"}}
    return resource(
        "helm.toolkit.fluxcd.io/v2",
        "HelmRelease",
        name,
        spec={"interval": "1h", "chart": {"spec": source}, **spec},
    )


def write_chart(folder, **templates):
    (folder / "templates").mkdir(parents=True, exist_ok=True)
    (folder / "Chart.yaml").write_text(
        f"apiVersion: v2\nname: {folder.name}\nversion: 1.0.0\n"
    )
    for name, text in templates.items():
        (folder / "templates" / f"{name}.yaml").write_text(text)
    return folder


def serve(folder):
    class Quiet(http.server.SimpleHTTPRequestHandler):
        def log_message(self, *_):
            pass

    server = http.server.ThreadingHTTPServer(
        ("127.0.0.1", 0), functools.partial(Quiet, directory=folder)
    )
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}"


def note(*words):
    print(time.strftime("  %H:%M:%S"), *words, flush=True)


def b64(text):
    return base64.b64encode(text.encode()).decode()


def path_of(api, namespace, plural):
    return f"/{'apis' if '/' in api else 'api'}/{api}{f'/namespaces/{namespace}' * bool(namespace)}/{plural}"


class Api:
    """Without kubectl, which costs too much to poll with."""

    def __init__(self, address=None):
        config = yaml.safe_load(Path(os.environ["KUBECONFIG"]).read_text())
        self.address = (
            address or config["clusters"][0]["cluster"]["server"].split("//")[1]
        )
        self.context = ssl.create_default_context(cafile=STATE / "pki/ca.crt")
        self.context.load_cert_chain(STATE / "pki/admin.crt", STATE / "pki/admin.key")

    def call(self, method, path, body=None, kind="json", seconds=60):
        """The status and the text, or 0 and the error."""
        with contextlib.closing(
            http.client.HTTPSConnection(
                self.address, context=self.context, timeout=seconds
            )
        ) as link:
            try:
                link.request(
                    method,
                    path,
                    body and json.dumps(body),
                    {"Content-Type": f"application/{kind}"},
                )
                reply = link.getresponse()
                return reply.status, reply.read().decode()
            except (OSError, http.client.HTTPException) as error:
                return 0, str(error)

    def get(self, path):
        status, text = self.call("GET", path)
        return json.loads(text) if status == 200 else {}
