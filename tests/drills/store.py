"""An S3 server that a drill can stall, stop and empty."""

import contextlib
import os
import random
import re
import signal
import socket
import subprocess

from harness import NODE, until


def free_ports(count):
    """Consecutive ones, whose gRPC twins (10,000 higher) are below the ephemeral range."""
    while True:
        first = random.randrange(3000, 9000, 10)
        with contextlib.ExitStack() as stack, contextlib.suppress(OSError):
            for port in range(first, first + count):
                stack.enter_context(socket.socket()).bind((NODE, port))
            return range(first, first + count)


class Store:
    """SeaweedFS, with the bucket `backups`."""

    def __init__(self, folder):
        self.folder, self.ports = folder, free_ports(4)
        self.endpoint = f"http://{NODE}:{self.ports[3]}"
        folder.mkdir()
        self.start()
        until(
            "a bucket",
            lambda: self.curl("", "-XPUT", "-w%{http_code}").endswith(b"200"),
            180,
        )

    def start(self):
        ports = [
            f"-{name}.port={port}"
            for name, port in zip(("master", "volume", "filer", "s3"), self.ports)
        ]
        self.process = subprocess.Popen(
            [
                "weed",
                "server",
                "-s3",
                f"-ip={NODE}",
                f"-dir={self.folder}",
                "-master.telemetry=false",
                *ports,
                "-s3.port.iceberg=0",
                "-master.volumeSizeLimitMB=64",
                "-volume.max=64",
                f"-filer.localSocket={self.folder}/f.sock",
                f"-s3.localSocket={self.folder}/s.sock",
            ],
            cwd=self.folder,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env={
                **os.environ,
                "AWS_ACCESS_KEY_ID": "drill",
                "AWS_SECRET_ACCESS_KEY": "drill-key",
            },
        )

    def curl(self, path, *args):
        return subprocess.run(
            [
                "curl",
                "-s",
                "-m20",
                "--aws-sigv4",
                "aws:amz:us-east-1:s3",
                "-u",
                "drill:drill-key",
                *args,
                f"{self.endpoint}/backups{path}",
            ],
            capture_output=True,
            check=False,
        ).stdout

    def names(self, kind=""):
        return [
            key
            for key in re.findall("<Key>(.*?)</Key>", self.curl("").decode())
            if f"/{kind}" in key
        ]

    def empty(self):
        for key in self.names():
            self.curl(f"/{key}", "-XDELETE")

    def stall(self):
        self.process.send_signal(signal.SIGSTOP)

    def resume(self):
        self.process.send_signal(signal.SIGCONT)

    def stop(self):
        self.process.kill()
        self.process.wait()
