"""Small servers that behave as outside services do, and ways to point pawl at them."""

import base64
import contextlib
import hashlib
import http.server
import io
import json
import os
import signal
import socket
import ssl
import struct
import subprocess
import tarfile
import threading
import urllib.error
import urllib.request
from pathlib import Path

import yaml

from harness import PAWL, apply, case, condition, expect, get, resource, sh, until

SOURCE = "source.toolkit.fluxcd.io/v1"


def alone(function):
    """Marks a case that starts its own controller."""
    function.is_alone = True
    return case(function)


def listen(answer, tls=None):
    """`answer(request, body)` gives a status, headers and a body."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            status, headers, body = answer(
                self, self.rfile.read(int(self.headers.get("Content-Length", 0)))
            )
            self.send_response(status)
            for name, value in {**headers, "Content-Length": len(body)}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(b"" if self.command == "HEAD" else body)

        do_HEAD = do_POST = do_PUT = do_DELETE = do_OPTIONS = do_GET

        def log_message(self, *_):
            pass

    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.handle_error = lambda *_: None  # a client that is killed
    if tls:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"


def unless_logged_in(request):
    if request.headers.get_all("Authorization") != [
        f"Basic {base64.b64encode(b'user:word').decode()}"
    ]:
        return 401, {"WWW-Authenticate": 'Basic realm="mock"'}, b""


def accept(talk):
    server = socket.create_server(("127.0.0.1", 0))

    def each():
        while True:
            with (
                contextlib.suppress(OSError, struct.error),
                server.accept()[0] as connection,
            ):
                talk(connection)

    threading.Thread(target=each, daemon=True).start()
    return server.getsockname()[1]


def git(repo, *args, date="2030-01-01T00:00:00Z"):
    return sh(
        "env",
        f"GIT_COMMITTER_DATE={date}",
        "git",
        "-C",
        repo,
        "-c",
        "user.name=case",
        "-c",
        "user.email=case@example.com",
        *args,
    ).strip()


def commit(repo, *objects, **options):
    if not repo.exists():
        sh("git", "init", "-b", "main", repo)
    (repo / "main.yaml").write_text(yaml.safe_dump_all(objects))
    git(repo, "add", ".")
    git(repo, "commit", "--allow-empty", "-m", "change", **options)
    return git(repo, "rev-parse", "HEAD")


def git_backend(repo):
    def answer(request, body):
        path, _, query = request.path.partition("?")
        env = {
            **os.environ,
            "GIT_PROJECT_ROOT": str(repo),
            "GIT_HTTP_EXPORT_ALL": "1",
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "REQUEST_METHOD": request.command,
            "CONTENT_TYPE": request.headers.get("Content-Type", ""),
        }
        head, _, body = subprocess.run(
            ["git", "http-backend"],
            input=body,
            env=env,
            capture_output=True,
            check=False,
        ).stdout.partition(b"\r\n\r\n")
        return (
            200,
            dict(line.split(": ", 1) for line in head.decode().splitlines()),
            body,
        )

    return answer


def secret(name, **entries):
    apply(resource("v1", "Secret", name, stringData=entries))
    return {"name": name}


def outcome(kind, name):
    """The object, once it is Ready or not, and its Ready condition."""

    def settled():
        found = get(kind, name)
        return found if condition(found).get("status") in ("True", "False") else None

    found = until(f"a verdict on {kind} {name}", settled, 45)
    return found, condition(found)


def source(kind, name, **spec):
    """Gives the revision, or None, and the message."""
    apply(resource(SOURCE, kind, name, spec={"interval": "1h", **spec}))
    found, verdict = outcome(kind, name)
    return found["status"]["artifact"]["revision"] if verdict[
        "status"
    ] == "True" else None, verdict["message"]


def sync(work, name, *objects, **spec):
    """Commits objects, and gives the Ready condition of a Kustomization of that commit."""
    repo = work / name
    is_new, revision = not repo.exists(), commit(repo, *objects)
    if is_new:
        source(
            "GitRepository",
            name,
            url=f"{listen(git_backend(repo))}/.git",
            ref={"branch": "main"},
        )
        apply(
            resource(
                "kustomize.toolkit.fluxcd.io/v1",
                "Kustomization",
                name,
                spec={
                    "interval": "1h",
                    "prune": True,
                    "sourceRef": {"kind": "GitRepository", "name": name},
                    **spec,
                },
            )
        )
    else:
        sh(
            "kubectl",
            "annotate",
            "--overwrite",
            "gitrepo",
            name,
            f"reconcile.fluxcd.io/requestedAt={revision}",
        )
    until(
        "an attempt",
        lambda: (
            get("ks", name)
            .get("status", {})
            .get("lastAttemptedRevision", "")
            .endswith(revision)
        ),
        45,
    )
    return outcome("ks", name)[1]


def placed(api, kind, name, **fields):
    return {
        **resource(api, kind, name, **fields),
        "metadata": {"name": name, "namespace": "default"},
    }


def definition(kind, spec, **more):
    schema = {"type": "object", "properties": {"spec": spec}}
    return resource(
        "apiextensions.k8s.io/v1",
        "CustomResourceDefinition",
        f"{kind.lower()}s.cases.test",
        spec={
            "group": "cases.test",
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": f"{kind.lower()}s"},
            "versions": [
                {
                    "name": "v1",
                    "served": True,
                    "storage": True,
                    "schema": {"openAPIV3Schema": schema},
                }
            ],
            **more,
        },
    )


def archive(name, version):
    packed, text = (
        io.BytesIO(),
        f"apiVersion: v2\nname: {name}\nversion: '{version}'\n".encode(),
    )
    with tarfile.open(fileobj=packed, mode="w:gz") as tar:
        entry = tarfile.TarInfo(f"{name}/Chart.yaml")
        entry.size = len(text)
        tar.addfile(entry, io.BytesIO(text))
    return packed.getvalue()


def digest(data):
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


def registry(tags, lists=True, tls=None, before=lambda _: None):
    """Holds the chart `app`, and answers unless `before` does. Gives HOST:PORT."""
    kind, paths = "application/vnd.oci.image.manifest.v1+json", {"/v2/": b"{}"}
    for tag in tags:
        layer, config = (
            archive("app", tag),
            json.dumps({"name": "app", "version": tag}).encode(),
        )
        named = [
            {
                "mediaType": f"application/vnd.cncf.helm.{name}",
                "digest": digest(data),
                "size": len(data),
            }
            for name, data in (
                ("config.v1+json", config),
                ("chart.content.v1.tar+gzip", layer),
            )
        ]
        manifest = json.dumps(
            {
                "schemaVersion": 2,
                "mediaType": kind,
                "config": named[0],
                "layers": named[1:],
            }
        ).encode()
        paths |= {
            f"/v2/app/manifests/{name}": manifest for name in (tag, digest(manifest))
        }
        paths |= {f"/v2/app/blobs/{digest(data)}": data for data in (layer, config)}
    if lists:
        paths["/v2/app/tags/list"] = json.dumps({"tags": tags}).encode()

    def answer(request, _):
        body = paths.get(request.path.partition("?")[0])
        found = (
            (404, {}, b"")
            if body is None
            else (
                200,
                {"Content-Type": kind, "Docker-Content-Digest": digest(body)},
                body,
            )
        )
        return before(request) or found

    return listen(answer, tls).partition("://")[2]


def chart_repository(entries, tls=None, before=lambda _: None):
    """Holds the chart `app` in these versions, each with more fields for its entry."""
    paths, listed = {}, []
    for number, (version, more) in enumerate(entries.items()):
        data = paths[f"/{number}.tgz"] = archive("app", version)
        listed.append(
            {
                "apiVersion": "v2",
                "name": "app",
                "version": version,
                "urls": [f"{number}.tgz"],
                "digest": digest(data)[7:],
                **more,
            }
        )
    paths["/index.yaml"] = yaml.safe_dump(
        {"apiVersion": "v1", "entries": {"app": listed}}
    ).encode()
    return listen(
        lambda it, _: (
            before(it)
            or ((200, {}, paths[it.path]) if it.path in paths else (404, {}, b""))
        ),
        tls,
    )


def chart(name, version, **repository):
    apply(
        resource(SOURCE, "HelmRepository", name, spec={"interval": "1h", **repository})
    )
    return source(
        "HelmChart",
        name,
        chart="app",
        version=version,
        sourceRef={"kind": "HelmRepository", "name": name},
    )


def helm(work, *args):
    """The real client must get on with a mock, or the case proves nothing."""
    homes = [
        f"HELM_{name}_HOME={work / 'helm'}" for name in ("CACHE", "CONFIG", "DATA")
    ]
    subprocess.run(
        ["env", *homes, "helm", *map(str, args)], check=True, capture_output=True
    )


def self_signed(work, name, *more):
    """As `openssl req -x509` makes one. Gives its files, and a server's context."""
    certificate, key = work / f"{name}.crt", work / f"{name}.key"
    sh(
        "openssl",
        "req",
        "-x509",
        "-newkey",
        "rsa:2048",
        "-noenc",
        "-days",
        "2",
        "-subj",
        f"/CN={name}",
        "-addext",
        "subjectAltName=IP:127.0.0.1",
        *more,
        "-keyout",
        key,
        "-out",
        certificate,
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    return certificate, key, context


def old_style_client(work, name, subject, authority, authority_key):
    """X.509 version 1, which `openssl x509 -req` gives before OpenSSL 3.2 unless it is given extensions."""
    certificate, key = work / f"{name}.crt", work / f"{name}.key"
    request = sh(
        "openssl",
        "req",
        "-new",
        "-newkey",
        "rsa:2048",
        "-noenc",
        "-subj",
        subject,
        "-keyout",
        key,
    )
    sh(
        "openssl",
        "x509",
        "-req",
        "-CA",
        authority,
        "-CAkey",
        authority_key,
        "-set_serial",
        "7",
        "-days",
        "2",
        "-out",
        certificate,
        stdin=request,
    )
    return certificate, key


def ssh_source(work, name, port, identity=None, **more):
    key = work / name
    sh("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key)
    known = f"[127.0.0.1]:{port} {key.with_suffix('.pub').read_text()}"
    return source(
        "GitRepository",
        name,
        url=f"ssh://git@127.0.0.1:{port}/app",
        timeout="5s",
        secretRef=secret(
            name, identity=identity or key.read_text(), known_hosts=known, **more
        ),
    )[1]


def key_exchange(work, name, methods):
    """Whether pawl gets as far as sending its half of the key. A group exchange is given 2,048 bits."""
    reached = []

    def talk(connection):
        stream = connection.makefile("rb")

        def field(data):
            return struct.pack(">I", len(data)) + data

        def send(payload):
            padding = 4 + -(len(payload) + 9) % 8
            connection.sendall(field(bytes([padding]) + payload + bytes(padding)))

        connection.sendall(b"SSH-2.0-mock\r\n")
        stream.readline()
        lists = [
            methods,
            "ssh-ed25519",
            *["aes256-ctr"] * 2,
            *["hmac-sha2-256"] * 2,
            "none",
            "none",
            "",
            "",
        ]
        send(
            b"\x14"
            + bytes(16)
            + b"".join(field(names.encode()) for names in lists)
            + bytes(5)
        )
        while not reached:
            kind = stream.read(struct.unpack(">I", stream.read(4))[0])[1]
            if kind == 34:
                send(b"\x1f" + field(b"\0" + b"\xff" * 256) + field(b"\2"))
            elif kind in (30, 32):
                reached.append(kind)

    message = ssh_source(work, name, accept(talk))
    expect(reached, message)


def tunnel(seen):
    """A proxy for CONNECT, to 127.0.0.1 only."""

    def pour(one, other):
        with contextlib.suppress(OSError):
            while data := one.recv(65536):
                other.sendall(data)

    def talk(connection):
        seen.append(target := connection.recv(65536).split()[1].decode())
        near, far = (
            connection.dup(),
            socket.create_connection(("127.0.0.1", int(target.rpartition(":")[2]))),
        )
        near.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        for ends in ((near, far), (far, near)):
            threading.Thread(target=pour, args=ends, daemon=True).start()

    return f"http://127.0.0.1:{accept(talk)}"


def kubeconfig():
    return yaml.safe_load(Path(os.environ["KUBECONFIG"]).read_text())


def free_ports(count):
    with contextlib.ExitStack() as stack:
        return [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
            for _ in range(count)
        ]


@contextlib.contextmanager
def running(work, *command, **env):
    with open(work / "pawl.log", "a") as log:
        process = subprocess.Popen(
            list(map(str, command)),
            stdout=log,
            stderr=log,
            env={**os.environ, **env},
            start_new_session=True,
        )
    try:
        yield process
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def controller_with(work, *flags, **env):
    addresses = [
        f"--{name}-addr=127.0.0.1:0" for name in ("storage", "metrics", "health")
    ]
    return running(
        work,
        PAWL,
        "controller",
        f"--storage-path={work / 'artifacts'}",
        *addresses,
        *flags,
        **env,
    )


def post(url, body, **headers):
    try:
        with urllib.request.urlopen(
            urllib.request.Request(url, json.dumps(body).encode(), headers)
        ) as reply:
            return reply.status, reply.read()
    except urllib.error.HTTPError as refusal:
        return refusal.code, b""
    except OSError:
        return None, b""
