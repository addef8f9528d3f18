"""Git servers, TLS, registries and chart repositories, as they are found in the wild."""

import base64
import json
import ssl

from harness import apply, case, expect, resource, sh, until
from mocks import (
    SOURCE,
    accept,
    alone,
    chart,
    chart_repository,
    commit,
    controller_with,
    free_ports,
    git,
    git_backend,
    helm,
    key_exchange,
    listen,
    old_style_client,
    post,
    registry,
    secret,
    self_signed,
    source,
    ssh_source,
    unless_logged_in,
)

# Git


@case
def git_tag_with_leading_zero(work):
    repo = work / "calendar"
    for tag in ("v2029.12.15", "v2030.01.05"):
        commit(repo)
        git(repo, "tag", tag)
    revision, message = source(
        "GitRepository",
        "calendar",
        url=f"{listen(git_backend(repo))}/.git",
        ref={"semver": ">=2029.0.0"},
    )
    expect(str(revision).startswith("v2030.01.05@"), message)


@case
def git_newest_of_two_builds(work):
    repo = work / "builds"
    for build in (9, 10):
        commit(repo, date=f"2030-01-{build:02}T00:00:00Z")
        git(repo, "tag", f"v1.0.0+{build}")
    revision, message = source(
        "GitRepository",
        "builds",
        url=f"{listen(git_backend(repo))}/.git",
        ref={"semver": "1.x"},
    )
    expect(str(revision).startswith("v1.0.0+10@"), message)


@case
def git_commit_that_is_not_on_the_branch(work):
    repo = work / "unmerged"
    first, proposed = (
        commit(repo),
        commit(repo, resource("v1", "ConfigMap", "unreviewed")),
    )
    git(repo, "update-ref", "refs/pull/1/head", proposed)
    git(repo, "reset", "--hard", first)
    git(repo, "config", "uploadpack.allowReachableSHA1InWant", "true")
    revision, message = source(
        "GitRepository",
        "unmerged",
        url=f"{listen(git_backend(repo))}/.git",
        ref={"branch": "main", "commit": proposed},
    )
    expect(revision is None, message)


def guarded_git(repo):
    """Wants a login, and sends /old on to /.git by a full URL."""

    def answer(request, body):
        if request.path.startswith("/old/"):
            return (
                301,
                {
                    "Location": f"http://{request.headers['Host']}/.git{request.path[4:]}"
                },
                b"",
            )
        return unless_logged_in(request) or git_backend(repo)(request, body)

    commit(repo)
    return listen(answer).partition("://")[2]


@case
def git_login_in_the_url_after_a_redirect(work):
    url = f"http://user:word@{guarded_git(work / 'moved')}/old"
    sh("git", "ls-remote", url)
    expect(*source("GitRepository", "moved", url=url, ref={"branch": "main"}))


@case
def git_name_in_the_url_beside_a_secret(work):
    """As Azure DevOps and Bitbucket print their URLs."""
    expect(
        *source(
            "GitRepository",
            "named",
            url=f"http://org@{guarded_git(work / 'named')}/old",
            ref={"branch": "main"},
            secretRef=secret("named", username="user", password="word"),
        )
    )


@case
def ssh_server_with_nist_curves_only(work):
    key_exchange(
        work, "curves", "ecdh-sha2-nistp256,ecdh-sha2-nistp384,ecdh-sha2-nistp521"
    )


@case
def ssh_group_exchange_of_2048_bits(work):
    key_exchange(
        work,
        "exchange",
        "diffie-hellman-group14-sha256,diffie-hellman-group16-sha512,"
        "diffie-hellman-group-exchange-sha256,diffie-hellman-group18-sha512",
    )


@case
def ssh_keys_in_pem(work):
    port, refused = accept(lambda _: None), []
    rsa, ecdsa = (
        sh("openssl", "genrsa", "2048"),
        sh("openssl", "ecparam", "-genkey", "-noout", "-name", "secp384r1"),
    )
    locked = ("-traditional", "-passout", "pass:passphrase")
    for name, key, flags in [
        ("pkcs8-rsa", rsa, ()),
        ("pkcs8-ecdsa", ecdsa, ()),
        ("sec1", ecdsa, ("-traditional",)),
        ("pkcs8-ed25519", sh("openssl", "genpkey", "-algorithm", "ed25519"), ()),
        ("rsa-aes128", rsa, ("-aes128", *locked)),
        ("rsa-aes256", rsa, ("-aes256", *locked)),
        ("ecdsa-aes128", ecdsa, ("-aes128", *locked)),
    ]:
        if "not a private key" in ssh_source(
            work,
            name,
            port,
            sh("openssl", "pkey", *flags, stdin=key),
            password="passphrase",
        ):
            refused.append(name)
    expect(not refused, f"not read: {refused}")


@alone
def ssh_through_all_proxy(work):
    direct = []
    with controller_with(
        work, ALL_PROXY=f"socks5://127.0.0.1:{accept(lambda _: None)}"
    ):
        message = ssh_source(work, "socks", accept(direct.append))
    expect(not direct, f"it went past the proxy: {message}")


@alone
def push_hook_for_a_suspended_source(work):
    (work / "hook").write_text("word")
    url = f"{listen(lambda *_: (404, {}, b''))}/paused"
    apply(
        resource(
            SOURCE,
            "GitRepository",
            "paused",
            spec={"interval": "1h", "suspend": True, "url": url},
        )
    )
    address, push = (
        f"127.0.0.1:{free_ports(1)[0]}",
        {"project": {"git_http_url": f"{url}.git"}},
    )
    with controller_with(
        work, f"--webhook-addr={address}", f"--webhook-secret-file={work / 'hook'}"
    ):
        status = until(
            "the hook",
            lambda: post(f"http://{address}/hook", push, **{"X-Gitlab-Token": "word"})[
                0
            ],
        )
    expect(
        status < 300,
        f"it answers {status}, which GitLab counts towards switching the hook off",
    )


# TLS


@case
def self_signed_server_as_its_own_authority(work):
    certificate, _, context = self_signed(work, "own")
    url = chart_repository({"1.0.0": {}}, context)
    helm(work, "show", "chart", "app", "--repo", url, "--ca-file", certificate)
    expect(
        *source(
            "HelmRepository",
            "own",
            url=url,
            certSecretRef=secret("own", **{"ca.crt": certificate.read_text()}),
        )
    )


@case
def client_certificate_of_version_one(work):
    server, _, context = self_signed(
        work, "mutual", "-addext", "basicConstraints=CA:FALSE"
    )
    authority, authority_key, _ = self_signed(work, "clients")
    context.verify_mode = ssl.CERT_REQUIRED
    context.load_verify_locations(authority)
    certificate, key = old_style_client(
        work, "client", "/CN=client", authority, authority_key
    )
    url = chart_repository({"1.0.0": {}}, context)
    helm(
        work,
        "show",
        "chart",
        "app",
        "--repo",
        url,
        "--ca-file",
        server,
        "--cert-file",
        certificate,
        "--key-file",
        key,
    )
    files = {
        "ca.crt": server.read_text(),
        "tls.crt": certificate.read_text(),
        "tls.key": key.read_text(),
    }
    expect(
        *source(
            "HelmRepository", "mutual", url=url, certSecretRef=secret("mutual", **files)
        )
    )


# Registries and chart repositories


@case
def insecure_registry_with_an_unknown_certificate(work):
    host = registry(
        ["1.0.0"],
        tls=self_signed(work, "unknown", "-addext", "basicConstraints=CA:FALSE")[2],
    )
    expect(
        *source(
            "OCIRepository",
            "unknown",
            url=f"oci://{host}/app",
            ref={"tag": "1.0.0"},
            insecure=True,
        )
    )


@case
def registry_tag_with_leading_zero(work):
    url = f"oci://{registry(['2029.12.15', '2030.01.05'])}/app"
    revision, message = source(
        "OCIRepository",
        "calendar",
        url=url,
        ref={"semver": ">=2029.0.0"},
        insecure=True,
    )
    expect(str(revision).startswith("2030.01.05@"), message)


@case
def exact_version_with_v_needs_no_tag_list(work):
    url = f"oci://{registry(['v1.2.3'], lists=False)}"
    helm(work, "show", "chart", f"{url}/app", "--version", "v1.2.3", "--plain-http")
    expect(*chart("unlisted", "v1.2.3", url=url, type="oci", insecure=True))


@case
def registry_with_tokens_pages_a_pause_and_a_cdn(work):
    tags, paused = ["1.0.0", "1.1.0", "1.2.0"], []
    cdn = registry(
        tags, before=lambda it: "Authorization" in it.headers and (400, {}, b"")
    )
    realm = listen(
        lambda it, _: unless_logged_in(it) or (200, {}, b'{"access_token": "granted"}')
    )

    def before(request):
        if request.headers.get("Authorization") != "Bearer granted":
            return (
                401,
                {
                    "WWW-Authenticate": f'Bearer realm="{realm}/token",service="mock",scope="repository:app:pull"'
                },
                b"",
            )
        if not paused:
            paused.append(True)
            return 429, {"Retry-After": "1"}, b""
        if "/blobs/" in request.path:
            return 307, {"Location": f"http://{cdn}{request.path}?signature=a%2Bb"}, b""
        if "/tags/" in request.path:
            at = int(request.path.partition("page=")[2] or 0)
            link = (
                {"Link": f'</v2/app/tags/list?page={at + 1}>; rel="next"'}
                if at < len(tags)
                else {}
            )
            return 200, link, json.dumps({"tags": tags[at : at + 1] or None}).encode()

    revision, message = chart(
        "usual",
        "1.x",
        url=f"oci://{registry(tags, before=before)}",
        type="oci",
        insecure=True,
        secretRef=secret("usual", username="user", password="word"),
    )
    expect(revision == "1.2.0", message)


@case
def pull_secret_whose_server_has_a_path(work):
    host = registry(["1.0.0"], before=unless_logged_in)
    config = json.dumps(
        {
            "auths": {
                f"https://{host}/api/charts": {
                    "auth": base64.b64encode(b"user:word").decode()
                }
            }
        }
    )
    apply(
        resource(
            "v1",
            "Secret",
            "pathed",
            type="kubernetes.io/dockerconfigjson",
            stringData={".dockerconfigjson": config},
        )
    )
    expect(
        *chart(
            "pathed",
            "1.0.0",
            url=f"oci://{host}",
            type="oci",
            insecure=True,
            secretRef={"name": "pathed"},
        )
    )


@case
def login_after_a_redirect_to_https_on_the_same_host(work):
    certificate, _, context = self_signed(
        work, "upgraded", "-addext", "basicConstraints=CA:FALSE"
    )
    secure = chart_repository({"1.0.0": {}}, context, unless_logged_in)
    url = listen(lambda request, _: (301, {"Location": secure + request.path}, b""))
    helm(
        work,
        "repo",
        "add",
        "upgraded",
        url,
        "--ca-file",
        certificate,
        "--username",
        "user",
        "--password",
        "word",
    )
    expect(
        *source(
            "HelmRepository",
            "upgraded",
            url=url,
            secretRef=secret("upgraded", username="user", password="word"),
            certSecretRef=secret("upgraded-ca", **{"ca.crt": certificate.read_text()}),
        )
    )


@case
def index_range_passes_over_short_versions(work):
    revision, message = chart(
        "short", ">=1.0.0", url=chart_repository({"20300105": {}, "1.2.3": {}})
    )
    expect(revision == "1.2.3", message)


@case
def index_newest_of_two_builds(work):
    url = chart_repository(
        {f"1.0.0+{day}": {"created": f"2030-01-0{day}T00:00:00Z"} for day in (1, 2)}
    )
    revision, message = chart("builds", "1.x", url=url)
    expect(revision == "1.0.0+2", message)
