"""The real Gitea, which the variable GITEA names, and calls to its API."""

import base64
import contextlib
import json
import os
import urllib.request

from harness import sh, until
from mocks import free_ports, running

LOGIN = "shop:a-long-password"


def call(url, body=None, method=None):
    headers = {
        "Content-Type": "application/json",
        "Authorization": f"Basic {base64.b64encode(LOGIN.encode()).decode()}",
    }
    request = urllib.request.Request(
        url, body and json.dumps(body).encode(), headers, method=method
    )
    with urllib.request.urlopen(request) as reply:
        return json.loads(reply.read() or "null")


def answers(url):
    with contextlib.suppress(OSError):
        return urllib.request.urlopen(url).status == 200


@contextlib.contextmanager
def gitea(folder, ssh_port=None):
    folder.mkdir()
    (port,) = free_ports(1)
    config = folder / "app.ini"
    ssh = f"START_SSH_SERVER = true\nSSH_LISTEN_HOST = 127.0.0.1\nSSH_PORT = {ssh_port}\nBUILTIN_SSH_SERVER_USER = git"
    config.write_text(
        f"I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true\nWORK_PATH = {folder}\n"
        f"[server]\nHTTP_ADDR = 127.0.0.1\nHTTP_PORT = {port}\nOFFLINE_MODE = true\n"
        f"{ssh if ssh_port else 'DISABLE_SSH = true'}\n"
        "[database]\nDB_TYPE = sqlite3\n[security]\nINSTALL_LOCK = true\n[webhook]\nALLOWED_HOST_LIST = loopback\n"
        "[cron.update_checker]\nENABLED = false\n"
    )
    program = [os.environ["GITEA"], "--config", config]
    user, password = LOGIN.split(":")
    sh(*program, "migrate")
    sh(
        *program,
        "admin",
        "user",
        "create",
        "--username",
        user,
        "--password",
        password,
        "--email",
        "shop@pawl.test",
        "--must-change-password=false",
    )
    with running(folder, *program, "web"):
        until("Gitea", lambda: answers(f"http://127.0.0.1:{port}/api/v1/version"), 90)
        yield f"http://127.0.0.1:{port}"
