"""What against_flux.py commits. Each history is a list of changes, to the files and to the Kustomization's spec."""

import json

from mocks import definition

MARK = "kustomize.toolkit.fluxcd.io"


def manifest(api, kind, name, annotations=None, **fields):
    metadata = {"name": name, **({"annotations": annotations} if annotations else {})}
    return json.dumps({"apiVersion": api, "kind": kind, "metadata": metadata, **fields})


def config(name, note="one", **annotations):
    marks = {f"{MARK}/{name}": value for name, value in annotations.items()}
    return manifest("v1", "ConfigMap", name, marks, data={"note": note})


def deployment(app="web", **container):
    pod = {
        "metadata": {"labels": {"app": app}},
        "spec": {"containers": [{"name": "app", "image": "app:1", **container}]},
    }
    return manifest(
        "apps/v1",
        "Deployment",
        "web",
        spec={
            "replicas": 0,
            "selector": {"matchLabels": {"app": app}},
            "template": pod,
        },
    )


def custom(kind, **fields):
    return manifest("cases.test/v1", kind, "a", **fields)


def secret(**entries):
    return manifest("v1", "Secret", "a", stringData=entries)


ANY = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
FIXED = {
    "type": "object",
    "properties": {
        "size": {
            "type": "integer",
            "x-kubernetes-validations": [{"rule": "self == oldSelf"}],
        }
    },
}
GENERATOR = "configMapGenerator: [{name: settings, literals: [a=%s]}]\n"
USES_SETTINGS = deployment(envFrom=[{"configMapRef": {"name": "settings"}}])
RULES = [{"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]}]
IS_UP = {
    "apiVersion": "v1",
    "kind": "ConfigMap",
    "current": "data.note == 'up'",
    "failed": "data.note == 'down'",
}

HISTORIES = {
    "pruning": [
        (
            {
                "a.yaml": config("a"),
                "deep/b.yml": config("b"),
                "kept.yaml": config("kept", prune="disabled"),
                "notes.txt": "x",
            },
            {},
        ),
        ({"a.yaml": config("a", "two"), "deep/b.yml": None, "kept.yaml": None}, {}),
        ({"a.yaml": config("renamed")}, {"prune": False}),
    ],
    "overlay": [
        (
            {
                "base/kustomization.yaml": "resources: [web.yaml]\n" + GENERATOR % 1,
                "base/web.yaml": USES_SETTINGS,
                "prod/kustomization.yaml": "resources: [../base]",
            },
            {"path": "./prod"},
        ),
        (
            {"base/kustomization.yaml": "resources: [web.yaml]\n" + GENERATOR % 2},
            {"images": [{"name": "app", "newTag": "2"}]},
        ),
        (
            {},
            {
                "namePrefix": "p-",
                "nameSuffix": "-s",
                "commonMetadata": {"labels": {"a": "b"}, "annotations": {"c": "d"}},
            },
        ),
        (
            {},
            {
                "patches": [
                    {
                        "target": {"kind": "Deployment"},
                        "patch": "- {op: add, path: /spec/paused, value: true}",
                    }
                ]
            },
        ),
        ({}, {"buildMetadata": ["originAnnotations", "transformerAnnotations"]}),
    ],
    "components": [
        (
            {
                "app/a.yaml": config("a"),
                "part/kustomization.yaml": "{apiVersion: kustomize.config.k8s.io/v1alpha1, kind: Component, commonAnnotations: {a: b}}",
            },
            {"path": "app", "components": ["../part"]},
        ),
        ({}, {"components": ["../gone"]}),
        ({}, {"ignoreMissingComponents": True, "buildMetadata": ["originAnnotations"]}),
    ],
    "generators": [
        (
            {
                "kustomization.yaml": GENERATOR % 1
                + "secretGenerator: [{name: key, literals: [a=b]}]"
            },
            {},
        )
    ],
    "variables": [
        (
            {
                "a.yaml": config("a", "${who} ${other:=default} $${raw}"),
                "b.yaml": config("b", "${who}", substitute="disabled"),
            },
            {"postBuild": {"substitute": {"who": "you"}}},
        ),
        ({"a.yaml": config("a", "${typo}")}, {}),
    ],
    "policies": [
        (
            {
                "once.yaml": config("once", ssa="IfNotPresent"),
                "never.yaml": config("never", ssa="Ignore"),
                "a.yaml": config("a"),
            },
            {},
        ),
        (
            {
                "once.yaml": config("once", "two", ssa="IfNotPresent"),
                "a.yaml": config("a", "two", reconcile="disabled"),
            },
            {},
        ),
    ],
    "secrets": [
        ({"a.yaml": secret(a="1", b="2")}, {}),
        ({"a.yaml": secret(a="3")}, {}),
    ],
    "forcing": [
        ({"web.yaml": deployment()}, {}),
        ({"web.yaml": deployment("other")}, {}),
        ({}, {"force": True}),
    ],
    "rules": [
        (
            {
                "crd.yaml": json.dumps(definition("Fixed", FIXED)),
                "a.yaml": custom("Fixed", spec={"size": 1}),
            },
            {},
        ),
        ({"a.yaml": custom("Fixed", spec={"size": 2})}, {}),
        ({}, {"force": True}),
        ({"a.yaml": custom("Fixed", spec={"size": 2, "typo": 1})}, {}),
    ],
    "exported": [
        (
            {
                "crd.yaml": json.dumps(definition("Open", ANY)),
                "a.yaml": custom(
                    "Open", spec={"a": None, "b": 1}, status={"phase": "Up"}
                ),
            },
            {},
        )
    ],
    "unknown": [
        (
            {
                "web.yaml": deployment(
                    imagePulPolicy="Always",
                    ports=[{"containerPort": 80}],
                    resources={"limits": {"cpu": 0.5}},
                )
            },
            {},
        ),
        (
            {
                "role.yaml": manifest(
                    "rbac.authorization.k8s.io/v1", "Role", "a", rules=RULES
                )
            },
            {},
        ),
        (
            {
                "role.yaml": manifest(
                    "rbac.authorization.k8s.io/v1",
                    "Role",
                    "a",
                    rules=[{**RULES[0], "resourceName": "a"}],
                )
            },
            {},
        ),
    ],
    "health": [
        (
            {"a.yaml": config("a", "up")},
            {"wait": True, "timeout": "30s", "healthCheckExprs": [IS_UP]},
        ),
        ({"a.yaml": config("a", "down"), "b.yaml": config("b", "up")}, {}),
        ({"a.yaml": None}, {}),
    ],
    "mistakes": [
        ({"a.yaml": config("a")}, {}),
        ({"b.yaml": "a: ["}, {}),
        ({"b.yaml": config("a")}, {}),
        ({"b.yaml": manifest("none.test/v1", "Missing", "a")}, {}),
        ({"b.yaml": config("Not A Name")}, {}),
        ({"b.yaml": None}, {}),
    ],
}
