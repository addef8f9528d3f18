"""Compares the requests of each type of Provider with those of Flux's notification-controller, which is in FLUX_BIN.

pawl runs twice: once it posts its events to Flux's controller, and once it sends the messages itself.
"""

import contextlib
import fnmatch
import gzip
import json
import os
import re
import socket
import ssl
import threading
import time
import urllib.parse
from pathlib import Path

from harness import (
    Short,
    apply,
    expect,
    release,
    resource,
    serve,
    sh,
    until,
    write_chart,
)
from mocks import SOURCE, alone, controller_with, free_ports, listen, running, secret
from notified import NOTIFY

COMMIT = "0123456789abcdef0123456789abcdef01234567"
# The services with a fixed address, which a proxy on loopback stands in for.
HOSTS = {
    "api.telegram.org": "telegram",
    "api.bitbucket.org": "bitbucket",
    "shop.webhook.office.com": "msteams-connector",
}
ADDRESSES = {
    "alertmanager": "/api/v2/alerts/",
    "azuredevops": "/org/shop/_git/site",
    "bitbucketserver": "/context/scm/shop/site.git",
    "otel": "/v1/traces",
    "sentry": "/7",
    **dict.fromkeys(
        [
            "bitbucket",
            "gitea",
            "giteapullrequestcomment",
            "github",
            "githubdispatch",
            "githubpullrequestcomment",
            "gitlab",
            "gitlabmergerequestcomment",
        ],
        "/shop/site.git",
    ),
    **dict.fromkeys(
        [
            "datadog",
            "discord",
            "generic",
            "generic-hmac",
            "googlechat",
            "grafana",
            "lark",
            "matrix",
            "msteams",
            "msteams-connector",
            "opsgenie",
            "pagerduty",
            "rocket",
            "slack",
            "telegram",
            "webex",
            "zulip",
        ],
        "/hook",
    ),
}
HEADERS = [
    "authorization",
    "content-type",
    "dd-api-key",
    "gotk-component",
    "private-token",
    "x-atlassian-token",
    "x-team",
]
# By type and field, why pawl's request differs.
ESCAPED = "a message is escaped, or stands in a code block, so that it stays text"
REASONS = {
    "alertmanager body.0.endsAt": "a problem resolves by itself unless it is repeated; the API takes no end for an event",
    "azuredevops path": "the API takes its version in the query or in Accept",
    "azuredevops headers.content-type": "JSON is UTF-8 anyway",
    "*comment body.body": ESCAPED,
    "discord body.attachments.0.text": ESCAPED,
    "lark body.card.elements.0.text.*": ESCAPED,
    "msteams body.*.items.1.text": ESCAPED,
    "msteams-connector body.sections.0.activityTitle": ESCAPED,
    "rocket body.attachments.0.text": ESCAPED,
    "webex body.markdown": ESCAPED,
    "zulip body.content": ESCAPED,
    "* body.attachments.0.mrkdwn_in.0": "Slack's markup has no escape for * and _",
    "* body.attachments.0.fallback": "it is the text of a push notification",
    "opsgenie body.alias": "the end of the problem closes the alert by its alias",
    "otel body.*": "OTLP has a JSON encoding besides Protobuf, and that is not compared",
    "otel headers.content-type": "likewise",
    "sentry body.spans.0.*": "a transaction is a span itself, and needs no copy of that",
    "sentry body.contexts.trace.span_id": "it is random",
    "sentry body.contexts.metadata.*": "a transaction has the context of an error too",
    "sentry body.server_name": "a transaction names the controller, as an error does",
    **{
        f"sentry body.{it}": "it describes Go's SDK and its process"
        for it in (
            "modules.*",
            "sdk.*",
            "platform",
            "release",
            "contexts.device.*",
            "contexts.os.*",
            "contexts.runtime.*",
        )
    },
}


def azure_locations():
    """Azure's client first asks for the path of each resource."""
    route = "{project}/_apis/{area}/repositories/{repositoryId}/commits/{commitId}/{resource}"
    statuses = {
        "id": "428dd4fb-fda5-4722-af02-9313b80305da",
        "area": "git",
        "resourceName": "statuses",
        "routeTemplate": route,
    }
    return {
        "count": 1,
        "value": [
            statuses
            | {
                "resourceVersion": 1,
                "minVersion": "2.1",
                "maxVersion": "7.1",
                "releasedVersion": "7.0",
            }
        ],
    }


def service(kind, seen, tls=None):
    def answer(request, body):
        status, reply = (
            200,
            {
                "version": "1.25.5",
                "login": "bot",
                "username": "bot",
                "count": 0,
                "value": [],
            },
        )
        if request.command in ("POST", "PUT"):
            seen.append((kind, describe(request, body)))
            status, reply = 201 if kind.startswith(("git", "bitbucket")) else 200, {}
        elif request.command == "OPTIONS":
            reply = azure_locations()
        elif kind.startswith("bitbucket"):
            status = 404
        elif kind.startswith("git") and re.search(
            "statuses|comments|notes", request.path
        ):
            reply = []
        return status, {"Content-Type": "application/json"}, json.dumps(reply).encode()

    return listen(answer, tls)


def describe(request, body):
    """A request as its fields by path, without what differs from one run to the next."""
    if request.headers["Content-Encoding"] == "gzip":
        body = gzip.decompress(body)
    if "protobuf" in request.headers["Content-Type"]:
        content = {}
    elif "form" in request.headers["Content-Type"]:
        content = dict(urllib.parse.parse_qsl(body.decode()))
    else:
        content = json.loads(body.splitlines()[-1] if b"event_id" in body else body)
    headers = {name: request.headers[name] for name in HEADERS}
    headers["signature"] = (
        request.headers["X-Signature"]
        or re.sub(".*sentry_key=", "", request.headers["X-Sentry-Auth"] or "")
        or None
    )
    text = json.dumps(
        {
            "method": request.command,
            "path": urllib.parse.unquote(request.path).replace(COMMIT, "COMMIT"),
            "headers": headers,
            "body": content,
        }
    )
    for pattern, mark in [
        (r"[0-9a-f]{8}-[-0-9a-f]{27}", "UID"),
        (
            r"(?<![0-9a-f])[0-9a-f]{32}([0-9a-f]{32})?(?![0-9a-f])|(?<=message/)[0-9a-f]+",
            "HASH",
        ),
        (r"20\d\d-\d\d-\d\dT[\d:.]+Z", "TIME"),
        (r": 1\d{9}\b", ": 1"),
    ]:
        text = re.sub(pattern, mark, text)
    return dict(flatten(json.loads(text)))


def flatten(value, path=""):
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from flatten(inner, f"{path}.{name}")
    elif isinstance(value, list):
        # Flux lists metadata in random order.
        is_unordered = path.endswith(("fields", "tags", "widgets", "sections.0.facts"))
        for at, inner in enumerate(
            sorted(value, key=lambda it: str(sorted(flatten(it))))
            if is_unordered
            else value
        ):
            yield from flatten(inner, f"{path}.{at}")
    elif value not in (None, ""):
        yield (
            path[1:],
            sorted(value.split("\n"))
            if isinstance(value, str) and "\n" in value
            else value,
        )


def proxy(targets):
    """Leads a CONNECT to the stand-in for its host, and refuses any other."""
    server = socket.create_server(("127.0.0.1", 0))

    def copy(source, sink):
        with contextlib.suppress(OSError):
            while data := source.recv(65536):
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)

    def each():
        while True:
            near = server.accept()[0]
            host = near.recv(65536).split()[1].decode().split(":")[0]
            if host not in targets:
                near.close()
                continue
            far = socket.create_connection(
                ("127.0.0.1", int(targets[host].rsplit(":", 1)[1]))
            )
            near.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            for pair in ((near, far), (far, near)):
                threading.Thread(target=copy, args=pair, daemon=True).start()

    threading.Thread(target=each, daemon=True).start()
    return f"http://127.0.0.1:{server.getsockname()[1]}"


def set_up(work, seen):
    """Makes an Alert for each type, and returns the environment of a controller."""
    names = ",".join(f"DNS:{it}" for it in HOSTS)
    new = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-noenc", "-days", "1"]
    sh(*new, "-subj", "/CN=ca", "-keyout", work / "ca.key", "-out", work / "ca.crt")
    sh(
        *new,
        "-subj",
        "/CN=leaf",
        "-keyout",
        work / "leaf.key",
        "-out",
        work / "leaf.crt",
        "-CA",
        work / "ca.crt",
        "-CAkey",
        work / "ca.key",
        "-addext",
        f"subjectAltName={names}",
        "-addext",
        "basicConstraints=CA:FALSE",
    )
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(work / "leaf.crt", work / "leaf.key")
    tokens = secret("tokens", token="user:key", headers="X-Team: shop")
    logins = secret("logins", username="user", password="word")
    for name, path in ADDRESSES.items():
        address = (
            "https://shop.webhook.office.com"
            if name == "msteams-connector"
            else service(name, seen)
        )
        spec = {
            "type": name.removesuffix("-connector"),
            "address": address.replace("//", "//key@" if name == "sentry" else "//")
            + path,
        }
        spec |= {
            "channel": "deploys/shop" if name == "zulip" else "deploys:7",
            "secretRef": logins if name in ("zulip", "grafana") else tokens,
        }
        sources = [{"kind": "HelmRelease", "name": it} for it in ("sound", "broken")]
        alert = resource(
            f"{NOTIFY}/v1beta3",
            "Alert",
            name,
            spec={
                "providerRef": {"name": name},
                "eventSources": sources,
                "summary": "Shop",
            },
        )
        alert["metadata"]["annotations"] = {"pawl.dev/template": "{{message}}"}
        apply(resource(f"{NOTIFY}/v1beta3", "Provider", name, spec=spec), alert)
    charts = work / "shapes"
    chart = write_chart(
        charts / "shape",
        map="apiVersion: v1\nkind: ConfigMap\nmetadata: {name: '{{ .Values.name }}'}\n",
    )
    sh("helm", "package", chart, "-d", charts)
    sh("helm", "repo", "index", charts)
    apply(
        resource(
            SOURCE,
            "HelmRepository",
            "charts",
            spec={"url": serve(charts), "interval": "1h"},
        )
    )
    stand_ins = proxy({host: service(kind, seen, tls) for host, kind in HOSTS.items()})
    return {
        "HTTPS_PROXY": stand_ins,
        "https_proxy": stand_ins,
        "NO_PROXY": "127.0.0.1",
        "no_proxy": "127.0.0.1",
        "SSL_CERT_FILE": str(work / "ca.crt"),
    }


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def provoke(seen):
    """By type and release, the last request that a success and a failure lead to."""
    found = {}
    for name, values in (("sound", {"name": "shape"}), ("broken", {"name": "Bad"})):
        seen.clear()
        manifest = release(name, "shape", values=values)
        manifest["metadata"]["annotations"] = {
            "event.toolkit.fluxcd.io/commit": COMMIT,
            "event.toolkit.fluxcd.io/change_request": "5",
        }
        apply(manifest)
        with contextlib.suppress(Short):
            until("all types", lambda: {kind for kind, _ in seen} == set(ADDRESSES))
        time.sleep(5)
        found |= {(kind, name): request for kind, request in seen}
    sh("kubectl", "delete", "helmrelease", "sound", "broken")
    time.sleep(3)
    return found


@alone
def shapes_of_all_types(work):
    seen, (port,) = [], free_ports(1)
    env, address = set_up(work, seen), f"127.0.0.1:{port}"
    flags = [
        f"--events-addr={address}",
        "--receiverAddr=127.0.0.1:0",
        "--metrics-addr=0",
        "--health-addr=127.0.0.1:0",
    ]
    with (
        running(
            work, Path(os.environ["FLUX_BIN"], "notification-controller"), *flags, **env
        ),
        controller_with(work, f"--events-addr=http://{address}"),
    ):
        until("Flux", lambda: is_listening(port))
        flux = provoke(seen)
    with controller_with(work, **env):
        pawl = provoke(seen)
    unexplained, used = [], set()
    for key in ((kind, name) for kind in ADDRESSES for name in ("sound", "broken")):
        expect(
            key in flux and key in pawl,
            f"{key}: Flux sent {key in flux}, pawl sent {key in pawl}",
        )
        for field in sorted(flux[key].keys() | pawl[key].keys()):
            theirs, ours = flux[key].get(field), pawl[key].get(field)
            reasons = [
                it
                for it in REASONS
                if theirs != ours and fnmatch.fnmatch(f"{key[0]} {field}", it)
            ]
            used.update(reasons)
            if theirs != ours and not reasons:
                unexplained.append(f"{key} {field}: Flux {theirs!r}, pawl {ours!r}")
    expect(not unexplained, "\n" + "\n".join(unexplained))
    expect(used == set(REASONS), f"no longer different: {set(REASONS) - used}")
