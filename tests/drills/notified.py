"""Notifications with the real Gitea and Alertmanager, which the variables GITEA and ALERTMANAGER name."""

import base64
import json
import os
import time
import urllib.request

from forge import answers, call, gitea
from harness import PAWL, apply, condition, expect, get, resource, sh, until
from mocks import SOURCE, alone, controller_with, free_ports, running, secret

NOTIFY = "notification.toolkit.fluxcd.io"


def alert(name, provider, *sources, **spec):
    apply(
        resource(f"{NOTIFY}/v1beta3", "Provider", name, spec=provider),
        resource(
            f"{NOTIFY}/v1beta3",
            "Alert",
            name,
            spec={"providerRef": {"name": name}, "eventSources": sources, **spec},
        ),
    )


@alone
def gitea_push_to_status_and_comment(work):
    (port,) = free_ports(1)
    with (
        gitea(work / "gitea") as url,
        controller_with(work, f"--receiver-addr=127.0.0.1:{port}"),
    ):
        api = f"{url}/api/v1/repos/shop/site"
        call(
            f"{url}/api/v1/user/repos",
            {"name": "site", "auto_init": True, "default_branch": "main"},
        )
        token = call(
            f"{url}/api/v1/users/shop/tokens", {"name": "pawl", "scopes": ["all"]}
        )["sha1"]

        def commit(path, text, **more):
            old = call(f"{api}/git/trees/main?recursive=true")["tree"]
            sha = next((it["sha"] for it in old if it["path"] == path), None)
            body = {
                "content": base64.b64encode(text.encode()).decode(),
                "sha": sha,
                **more,
            }
            return call(f"{api}/contents/{path}", body, "PUT" if sha else "POST")[
                "commit"
            ]["sha"]

        def release(**values):
            chart = {
                "chart": "chart",
                "sourceRef": {"kind": "GitRepository", "name": "site"},
            }
            spec = {"interval": "1h", "chart": {"spec": chart}, "values": values}
            manifest = resource(
                "helm.toolkit.fluxcd.io/v2", "HelmRelease", "shop", spec=spec
            )
            manifest["metadata"]["annotations"] = {
                "event.toolkit.fluxcd.io/change_request": "1"
            }
            return commit("apps/shop.yaml", json.dumps(manifest))

        def expect_states(sha, *wanted):
            def states():
                found = sorted(
                    call(f"{api}/commits/{sha}/statuses"), key=lambda it: it["id"]
                )
                return len(found) >= len(wanted) and [it["status"] for it in found]

            found = until(f"{wanted} for the commit", states, 60)
            expect(found == list(wanted), f"{found} instead of {wanted}")

        def comment(words):
            found = until(
                f"a comment with {words}",
                lambda: [
                    it
                    for it in [call(f"{api}/issues/1/comments")]
                    if words in json.dumps(it)
                ],
            )
            expect(len(found[0]) == 1, f"{len(found[0])} comments")
            return found[0][0]["body"]

        commit("chart/Chart.yaml", "apiVersion: v2\nname: chart\nversion: 1.0.0\n")
        commit(
            "chart/templates/map.yaml",
            "{{ with .Values.fail }}{{ fail . }}{{ end }}\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: shop}\n",
        )
        commit("proposal", "text", new_branch="proposal")
        call(f"{api}/pulls", {"head": "proposal", "base": "main", "title": "Proposal"})
        forge = {
            "address": f"{url}/shop/site.git",
            "secretRef": secret("gitea", token=token),
        }
        alert(
            "statuses",
            {"type": "gitea", **forge},
            {"kind": "Kustomization", "name": "site"},
        )
        alert(
            "comments",
            {"type": "giteapullrequestcomment", **forge},
            {"kind": "HelmRelease", "name": "shop"},
        )
        first, source = release(), {"kind": "GitRepository", "name": "site"}
        apply(
            resource(
                SOURCE,
                "GitRepository",
                "site",
                spec={
                    "url": forge["address"],
                    "interval": "24h",
                    "ref": {"branch": "main"},
                },
            ),
            resource(
                "kustomize.toolkit.fluxcd.io/v1",
                "Kustomization",
                "site",
                spec={
                    "interval": "24h",
                    "prune": True,
                    "path": "apps",
                    "sourceRef": source,
                    "targetNamespace": "default",
                },
            ),
            resource(
                f"{NOTIFY}/v1",
                "Receiver",
                "site",
                spec={
                    "type": "github",
                    "events": ["push"],
                    "secretRef": secret("hook", token="key"),
                    "resources": [source],
                },
            ),
        )
        expect_states(first, "pending", "success")
        path = until(
            "the path", lambda: get("receiver", "site")["status"].get("webhookPath")
        )
        hook = {
            "url": f"http://127.0.0.1:{port}{path}",
            "content_type": "json",
            "secret": "key",
        }
        call(
            f"{api}/hooks",
            {"type": "gitea", "active": True, "events": ["push"], "config": hook},
        )

        expect_states(
            release(fail="``` @shop <b>[a](http://a.test)"), "pending", "failure"
        )
        text = comment("@shop")
        page = urllib.request.urlopen(
            urllib.request.Request(
                f"{url}/api/v1/markdown?token={token}",
                json.dumps(
                    {"Text": text, "Mode": "comment", "Context": f"{url}/shop/site"}
                ).encode(),
                {"Content-Type": "application/json"},
            )
        ).read()
        expect(
            b"@shop" in page and b"<a " not in page and b"<b>" not in page,
            f"Gitea shows {page}",
        )
        expect_states(release(fixed=True), "pending", "success")
        comment("Resolved")


@alone
def alertmanager_fires_and_resolves(work):
    (port,) = free_ports(1)
    url, config = f"http://127.0.0.1:{port}", work / "alertmanager.yaml"
    config.write_text("{route: {receiver: none}, receivers: [{name: none}]}")
    flags = [
        f"--config.file={config}",
        f"--storage.path={work / 'alerts'}",
        f"--web.listen-address=127.0.0.1:{port}",
        "--cluster.listen-address=",
    ]
    with running(work, os.environ["ALERTMANAGER"], *flags), controller_with(work):
        until("Alertmanager", lambda: answers(f"{url}/-/ready"))
        source = {"kind": "Receiver", "name": "watched"}
        alert(
            "oncall",
            {"type": "alertmanager", "address": f"{url}/api/v2/alerts/"},
            source,
            eventSeverity="error",
            eventMetadata={"app-tier": "gold"},
        )
        spec = {"type": "generic", "secretRef": {"name": "late"}, "resources": []}
        apply(resource(f"{NOTIFY}/v1", "Receiver", "watched", spec=spec))

        def firing():
            return [
                it
                for it in call(f"{url}/api/v2/alerts")
                if it["labels"]["name"] == "watched"
            ]

        (first,) = until("the alert", firing)
        expect(
            first["labels"]["alertname"] == "FluxReceiverTokennotfound"
            and first["labels"]["app_tier"] == "gold",
            str(first),
        )
        began = time.time()
        until("the repeat", lambda: firing()[0]["endsAt"] > first["endsAt"], 65)
        expect(
            len(firing()) == 1 and time.time() - began > 30,
            "it was repeated too soon, or with other labels",
        )
        secret("late", token="key")
        until(
            "the recovery",
            lambda: condition(get("receiver", "watched"))["status"] == "True",
        )
        until("the alert to resolve", lambda: not firing(), 10)
        sh(PAWL, "notify", "test", "oncall")
