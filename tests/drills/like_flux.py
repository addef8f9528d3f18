"""API servers behind proxies, and manifests that Flux accepts."""

import base64
import json
import re
import subprocess

import yaml

from harness import (
    PAWL,
    STATE,
    apply,
    case,
    condition,
    expect,
    get,
    resource,
    sh,
    until,
)
from mocks import (
    alone,
    controller_with,
    definition,
    kubeconfig,
    listen,
    old_style_client,
    placed,
    secret,
    self_signed,
    sync,
    tunnel,
)

# Kubernetes


@case
def crds_need_nothing_after_kubernetes_1_29(work):
    """An API server of 1.29.4 refuses this library. Running any case with one shows it too."""
    expect(
        not re.search(r"\bsets\.\w+\(", sh(PAWL, "crds")),
        "a CRD's rule uses CEL's sets",
    )


@case
def https_proxy_that_no_proxy_exempts(work):
    variables = ("env", f"HTTPS_PROXY={tunnel([])}", "NO_PROXY=127.0.0.1")
    sh(*variables, "kubectl", "get", "hr")
    done = subprocess.run(
        [*variables, PAWL, "get", "hr"], text=True, capture_output=True, check=False
    )
    expect(done.returncode == 0, done.stderr.strip())


@case
def remote_kubeconfig_with_proxy_url(work):
    config = kubeconfig()
    config["clusters"][0]["cluster"]["proxy-url"] = tunnel([])
    (work / "proxied.conf").write_text(text := yaml.safe_dump(config))
    sh("kubectl", "--kubeconfig", work / "proxied.conf", "get", "hr")
    verdict = sync(
        work,
        "proxied",
        placed("v1", "ConfigMap", "proxied"),
        kubeConfig={"secretRef": secret("proxied", value=text)},
    )
    expect(verdict["status"] == "True", verdict["message"])


@case
def kubeconfig_with_a_certificate_of_version_one(work):
    config, pki = kubeconfig(), STATE / "pki"
    certificate, key = old_style_client(
        work, "person", "/O=system:masters/CN=person", pki / "ca.crt", pki / "ca.key"
    )
    config["users"][0]["user"] = {
        "client-certificate": str(certificate),
        "client-key": str(key),
    }
    (work / "person.conf").write_text(yaml.safe_dump(config))
    sh("kubectl", "--kubeconfig", work / "person.conf", "get", "hr")
    sh(PAWL, "get", "hr", "--kubeconfig", work / "person.conf")


@case
def broken_aggregated_api_stops_nothing_else(work):
    name = "v1.broken.test"
    apply(
        resource(
            "apiregistration.k8s.io/v1",
            "APIService",
            name,
            spec={
                "group": "broken.test",
                "version": "v1",
                "groupPriorityMinimum": 1,
                "versionPriority": 1,
                "service": {"namespace": "default", "name": "missing"},
            },
        )
    )
    try:
        until(
            "its failure",
            lambda: (
                condition(get("apiservice", name), "Available").get("status") == "False"
            ),
        )
        verdict = sync(
            work,
            "beside",
            definition("Beside", {"type": "object"}),
            placed("cases.test/v1", "Beside", "beside"),
        )
    finally:
        sh("kubectl", "delete", "apiservice", name)
    expect(verdict["status"] == "True", verdict["message"])


# Kustomization


@case
def unset_variable_is_refused(work):
    verdict = sync(
        work,
        "unset",
        placed("v1", "ConfigMap", "unset", data={"host": "db.${DOMIAN}.internal"}),
        postBuild={"substitute": {"DOMAIN": "prod"}},
    )
    expect(verdict["status"] == "False", f"it applied {get('cm', 'unset').get('data')}")


@case
def unknown_field_in_a_built_in_kind(work):
    pod = {
        "metadata": {"labels": {"a": "b"}},
        "spec": {
            "imagePullPolicy": "Always",
            "containers": [{"name": "a", "image": "a"}],
        },
    }
    verdict = sync(
        work,
        "misplaced",
        placed(
            "apps/v1",
            "Deployment",
            "misplaced",
            spec={
                "replicas": 0,
                "selector": {"matchLabels": {"a": "b"}},
                "template": pod,
            },
        ),
    )
    expect(verdict["status"] == "True", verdict["message"])


@case
def status_in_a_manifest(work):
    verdict = sync(
        work,
        "exported",
        definition("Exported", {"type": "object"}),
        placed("cases.test/v1", "Exported", "exported", status={"phase": "Up"}),
    )
    expect(verdict["status"] == "True", verdict["message"])


@case
def placeholder_ca_bundle_in_a_crd(work):
    client = {
        "caBundle": "Cg==",
        "service": {"namespace": "default", "name": "missing"},
    }
    crd = definition(
        "Converted",
        {"type": "object"},
        conversion={
            "strategy": "Webhook",
            "webhook": {"conversionReviewVersions": ["v1"], "clientConfig": client},
        },
    )
    client["caBundle"] = base64.b64encode(
        self_signed(work, "injected")[0].read_bytes()
    ).decode()
    sh(
        "kubectl",
        "create",
        "--field-manager=injector",
        "-f",
        "-",
        stdin=yaml.safe_dump(crd),
    )
    sh("kubectl", "wait", "crd", crd["metadata"]["name"], "--for=condition=Established")
    client["caBundle"] = "Cg=="
    verdict = sync(work, "converted", crd)
    expect(verdict["status"] == "True", verdict["message"])


@case
def force_with_a_rule_in_a_crd(work):
    crd = definition(
        "Fixed",
        {
            "type": "object",
            "properties": {
                "size": {
                    "type": "integer",
                    "x-kubernetes-validations": [{"rule": "self == oldSelf"}],
                }
            },
        },
    )
    for size in (1, 2):
        verdict = sync(
            work,
            "fixed",
            crd,
            placed("cases.test/v1", "Fixed", "fixed", spec={"size": size}),
            force=True,
        )
        expect(verdict["status"] == "True", verdict["message"])


@case
def health_expression_with_sets(work):
    rule = {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "current": "sets.contains(['up', 'done'], [data.phase])",
    }
    verdict = sync(
        work,
        "sets",
        placed("v1", "ConfigMap", "sets", data={"phase": "up"}),
        wait=True,
        timeout="30s",
        healthCheckExprs=[rule],
    )
    expect(verdict["status"] == "True", verdict["message"])


def success_event(work, name):
    events = []
    address = listen(
        lambda _, body: (events.append(json.loads(body)), (202, {}, b""))[1]
    )
    with controller_with(work, f"--events-addr={address}"):
        sync(work, name, placed("v1", "ConfigMap", name))
        sh("kubectl", "annotate", "ks", name, "event.toolkit.fluxcd.io/env=prod")
        events.clear()
        sync(work, name, placed("v1", "ConfigMap", name, data={"a": "b"}))
        return until(
            "an event",
            lambda: [
                it["metadata"]
                for it in events
                if it["reason"] == "ReconciliationSucceeded"
                and it["involvedObject"]["name"] == name
            ],
        )[-1]


@alone
def success_is_marked_as_a_commit_status(work):
    metadata = success_event(work, "marked")
    expect(
        metadata.get("kustomize.toolkit.fluxcd.io/commit_status") == "update",
        f"the event has only {list(metadata)}",
    )


@alone
def events_carry_the_objects_annotations(work):
    metadata = success_event(work, "annotated")
    expect(
        metadata.get("event.toolkit.fluxcd.io/env") == "prod",
        f"the event has only {list(metadata)}",
    )
