"""Image automation with the real Gitea and registry, and beside Flux's controller.

The variables GITEA and REGISTRY name those programs. The comparison needs image-automation-controller in FLUX_BIN,
and Git repositories with markers in MARKED, with spaces between them.
"""

import contextlib
import json
import os
import re
import socket
import threading
from pathlib import Path

import yaml

from forge import LOGIN, answers, call, gitea
from harness import Short, apply, condition, expect, get, note, resource, sh, until
from mocks import (
    SOURCE,
    alone,
    controller_with,
    free_ports,
    git,
    git_backend,
    listen,
    running,
    secret,
    self_signed,
)

IMAGE = "image.toolkit.fluxcd.io/v1"
AUTHOR = {"name": "pawl", "email": "bot@pawl.test"}
SOURCE_REF = {"kind": "GitRepository", "name": "site"}


@contextlib.contextmanager
def registry(work):
    (port,) = free_ports(1)
    settings = {
        "version": "0.1",
        "storage": {"inmemory": {}},
        "http": {"addr": f"127.0.0.1:{port}"},
    }
    (work / "registry.yaml").write_text(json.dumps(settings))
    command = [os.environ["REGISTRY"], "serve", work / "registry.yaml"]
    with running(work, *command, OTEL_TRACES_EXPORTER="none"):
        until("the registry", lambda: answers(f"http://127.0.0.1:{port}/v2/"))
        yield f"127.0.0.1:{port}"


def with_tls(context, url):
    """Puts TLS before a server, and gives the new URL."""
    server = socket.create_server(("127.0.0.1", 0))

    def copy(source, sink):
        with contextlib.suppress(OSError), sink:
            while data := source.recv(65536):
                sink.sendall(data)

    def serve():
        while True:
            outer = context.wrap_socket(server.accept()[0], server_side=True)
            inner = socket.create_connection(("127.0.0.1", int(url.rsplit(":", 1)[1])))
            for ends in ((outer, inner), (inner, outer)):
                threading.Thread(target=copy, args=ends, daemon=True).start()

    threading.Thread(target=serve, daemon=True).start()
    return f"https://127.0.0.1:{server.getsockname()[1]}"


def automation(annotations=None, **settings):
    commit = {"author": AUTHOR, **settings.pop("commit", {})}
    spec = {
        "interval": "1h",
        "sourceRef": SOURCE_REF,
        "git": {"commit": commit, **settings},
    }
    made = resource(IMAGE, "ImageUpdateAutomation", "site", spec=spec)
    made["metadata"]["annotations"] = annotations or {}
    return made


def until_automation(namespace, holds):
    where = ["iua", "site", "-n", namespace]
    try:
        until(f"a run in {namespace}", lambda: holds(get(*where)), 45)
    except Short as short:
        raise Short(f"{short}: {condition(get(*where))}") from None


@alone
def gitea_tag_to_commit_to_release_and_pull_request(work):
    (ssh_port,) = free_ports(1)
    certificate, _, context = self_signed(work, "forge")
    with (
        gitea(work / "gitea", ssh_port) as url,
        registry(work) as host,
        controller_with(work),
    ):
        api, clone = f"{url}/api/v1/repos/shop/site", work / "site"
        call(f"{url}/api/v1/user/repos", {"name": "site", "private": True})
        sh("ssh-keygen", "-t", "ed25519", "-N", "", "-f", work / "key")
        public, private = (work / "key.pub").read_text(), (work / "key").read_text()
        call(f"{api}/keys", {"title": "pawl", "key": public, "read_only": False})
        (work / "signers").write_text(f"* {public}")
        token = call(
            f"{url}/api/v1/users/shop/tokens",
            {"name": "pawl", "scopes": ["write:repository"]},
        )["sha1"]
        sh("git", "clone", url.replace("//", f"//{LOGIN}@") + "/shop/site", clone)
        chart = {"chart": "chart", "sourceRef": SOURCE_REF}
        files = {
            "chart/Chart.yaml": "apiVersion: v2\nname: chart\nversion: 1.0.0\n",
            "chart/templates/map.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: shop}, data: {{ toJson .Values }} }",
            "apps/shop.yaml": f"""apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {{name: shop, namespace: default}}
spec:
  interval: 1h
  chart: {{spec: {json.dumps(chart)}}}
  values:
    tag: none # {{"$imagepolicy": "default:shop:tag"}}
""",
        }
        for path, text in files.items():
            (clone / path).parent.mkdir(parents=True, exist_ok=True)
            (clone / path).write_text(text)
        git(clone, "add", ".")
        git(clone, "commit", "-m", "first")
        git(clone, "push", "origin", "HEAD:main")

        def publish(tag):
            where = [f"oci://{host}/shop:{tag}", "--insecure-registry"]
            what = ["--path", clone / "apps", "--source=here", f"--revision={tag}"]
            sh("flux", "push", "artifact", *where, *what)

        def released(tag):
            until(
                f"a release of {tag}",
                lambda: get("configmap", "shop").get("data") == {"tag": tag},
                90,
            )
            git(clone, "pull", "origin", "main")
            git(clone, "fsck", "--strict")

        def proposed(tag):
            until(
                f"a pull request for {tag}",
                lambda: any(tag in it["body"] for it in call(f"{api}/pulls")),
                90,
            )
            found = call(f"{api}/pulls?state=open")
            expect(len(found) == 1, f"{len(found)} pull requests")
            return found[0]["number"]

        def merge(number):
            with contextlib.suppress(OSError):
                call(f"{api}/pulls/{number}/merge", {"Do": "squash"})
                return True

        signing = {
            "signingKey": {"type": "ssh", "secretRef": secret("key", identity=private)}
        }
        user, password = LOGIN.split(":")
        ca, web = {"ca.crt": certificate.read_text()}, with_tls(context, url)
        hosts = until(
            "Gitea's SSH",
            lambda: sh("ssh-keyscan", "-p", ssh_port, "127.0.0.1", check=False),
        )
        routes = {
            f"{web}/shop/site.git": secret(
                "https", username=user, password=password, **ca
            ),
            f"ssh://git@127.0.0.1:{ssh_port}/shop/site.git": secret(
                "ssh",
                identity=private,
                known_hosts=hosts,
                token=token,
                forgeURL=web,
                **ca,
            ),
        }
        scan = {"image": f"{host}/shop", "insecure": True, "interval": "2s"}
        choice = {
            "imageRepositoryRef": {"name": "shop"},
            "policy": {"semver": {"range": "*"}},
        }
        sync = {
            "interval": "1h",
            "prune": True,
            "path": "apps",
            "sourceRef": SOURCE_REF,
        }
        apply(
            resource(IMAGE, "ImageRepository", "shop", spec=scan),
            resource(IMAGE, "ImagePolicy", "shop", spec=choice),
            resource(
                "kustomize.toolkit.fluxcd.io/v1", "Kustomization", "site", spec=sync
            ),
        )
        for major, (address, login) in enumerate(routes.items(), 1):
            source = {
                "url": address,
                "secretRef": login,
                "interval": "2s",
                "ref": {"branch": "main"},
            }
            apply(
                resource(SOURCE, "GitRepository", "site", spec=source),
                automation(commit=signing),
            )
            publish(f"{major}.0.0")
            released(f"{major}.0.0")
            signers = f"gpg.ssh.allowedSignersFile={work / 'signers'}"
            git(clone, "-c", signers, "verify-commit", "HEAD")

            apply(
                automation({"pawl.dev/pull-request": "gitea"}, push={"branch": "auto"})
            )
            numbers = set()
            for tag in (f"{major}.1.0", f"{major}.2.0"):
                publish(tag)
                numbers.add(proposed(tag))
            expect(len(numbers) == 1, f"the pull requests {numbers}")
            until("the merge", lambda: merge(min(numbers)), 60)
            released(f"{major}.2.0")
        everything = call(f"{api}/pulls?state=all")
        expect(len(everything) == 2, f"{len(everything)} pull requests in all")

        # The second object knows nothing of the first one's push, as after a kill.
        push = {
            "branch": "review",
            "refspec": "HEAD:refs/for/main",
            "options": {"topic": "review"},
        }
        for tag in ("3.0.0", None):
            sh("kubectl", "delete", "iua", "site")
            apply(automation(push=push))
            if tag:
                publish(tag)
            until_automation(
                "default", lambda it: "3.0.0" in json.dumps(it.get("status", {}))
            )
        expect(len(call(f"{api}/pulls?state=open")) == 1, "no review, or two")
        sh("kubectl", "delete", "imagerepo,imagepol,iua", "--all")


def markers_in(folder):
    lines = git(folder, "grep", "-h", r"\$imagepolicy")
    return set(re.findall(r'"\$imagepolicy": *"([a-z0-9-]+):([a-z0-9.-]+)', lines))


def shown(folder, branch, path):
    return sh("git", "-C", folder, "show", f"{branch}:{path}")


def values(text):
    """As a cluster reads them. kyaml drops empty documents."""
    return [it for it in yaml.safe_load_all(text) if it is not None]


def push_with(folder, url, branch, namespaces):
    """Has whichever controller runs push to the branch, from one namespace after the other."""
    for namespace in namespaces:
        source = resource(
            SOURCE,
            "GitRepository",
            "site",
            spec={"url": url, "interval": "1h", "ref": {"branch": branch}},
        )
        # Values that both controllers must put in the same places.
        template = (
            "{{ .AutomationObject }}\n{{ range $file, $objects := .Changed.FileChanges }}"
            "{{ range $object, $changes := $objects }}{{ range $changes }}\n"
            "{{ $file }} {{ $object.Kind }} {{ $object.Namespace }} {{ $object.Name }} "
            "{{ .OldValue }} {{ .NewValue }} {{ .Setter }}{{ end }}{{ end }}{{ end }}"
        )
        made = automation(commit={"messageTemplate": template})
        for it in (source, made):
            it["metadata"]["namespace"] = namespace
        apply(source, made)
        until_automation(namespace, lambda it: condition(it).get("status") == "True")
        sh("kubectl", "delete", "iua", "site", "-n", namespace)
    return git(folder, "diff", "--name-only", f"start..{branch}").splitlines()


def compare_with_flux(work, origin):
    folder = work / "marked" / str(len(list(work.glob("marked/*"))))
    sh("git", "clone", origin, folder)
    for name in ("start", "flux", "pawl"):
        git(folder, "branch", name)
    git(folder, "config", "http.receivepack", "true")
    url, policies = listen(git_backend(folder)), sorted(markers_in(folder))
    namespaces = sorted({namespace for namespace, _ in policies})
    apply(*(resource("v1", "Namespace", it) for it in namespaces))
    for number, (namespace, name) in enumerate(policies):
        spec = {"imageRepositoryRef": {"name": name}, "policy": {}, "suspend": True}
        made = resource(IMAGE, "ImagePolicy", name, spec=spec)
        made["metadata"]["namespace"] = namespace
        apply(made)
        latest = {
            "name": f"registry.test/{name}",
            "tag": ["v9.8.7", "9.10", "987", "main-0a1b"][number % 4],
            "digest": f"sha256:{number:064}",
        }
        patch = json.dumps({"status": {"latestRef": latest}})
        where = ["imagepolicy", name, "-n", namespace, "--subresource=status"]
        sh("kubectl", "patch", *where, "--type=merge", "-p", patch)
    flux = Path(os.environ["FLUX_BIN"], "image-automation-controller")
    with running(work, flux, "--metrics-addr=0", "--health-addr=127.0.0.1:0"):
        theirs = push_with(folder, url, "flux", namespaces)
    with controller_with(work, "--controllers=image"):
        ours = push_with(folder, url, "pawl", namespaces)
        sh("kubectl", "delete", "imagepolicy", "--all", "-A")
    expect(ours and ours == theirs, f"pawl changed {ours}, and Flux {theirs}")
    changed = 0
    for path in ours:
        start, flux, pawl = (
            shown(folder, it, path) for it in ("start", "flux", "pawl")
        )
        expect(values(pawl) == values(flux), f"{path} has other values than Flux's")
        for old, new in zip(start.split("\n"), pawl.split("\n"), strict=True):
            around = [
                re.sub(r"\S+(?=\s+#.*\$imagepolicy)", "", it) for it in (old, new)
            ]
            expect(around[0] == around[1], f"{path}: {old!r} became {new!r}")
            changed += old != new
    messages = [
        git(folder, "log", "--format=%B", f"start..{it}").split()
        for it in ("flux", "pawl")
    ]
    expect(messages[0] == messages[1], f"the messages differ: {messages}")
    git(folder, "fsck", "--strict", "--no-dangling")
    note(f"{origin}: {changed} values in {len(ours)} files")


@alone
def flux_writes_the_same_values(work):
    origins = os.environ.get("MARKED", "").split()
    expect(origins, "MARKED names no repository")
    for origin in origins:
        compare_with_flux(work, origin)
