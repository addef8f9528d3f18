"""pawl and an EtcdCluster on a cluster that has IPv6 alone."""

from harness import PAWL, STATE, apply, condition, expect, get, resource, sh, until

sh("scripts/cluster", "load", STATE, "target/pawl-image.tar")
sh(PAWL, "install")
apply(
    resource(
        "pawl.dev/v1alpha1",
        "EtcdCluster",
        "main",
        spec={"image": "localhost/etcd:3.5", "version": "3.5.16"},
    )
)
until(
    "three healthy members",
    lambda: condition(get("etcdcluster", "main")).get("reason") == "Healthy",
    300,
)

addresses = [
    it["ip"] for pod in get("pods", "-A")["items"] for it in pod["status"]["podIPs"]
]
expect(
    len(addresses) == 4 and all(":" in it for it in addresses),
    f"the pods are at {addresses}",
)
url = get("externalartifact", "main-chart")["status"]["artifact"]["url"]
sh(
    "kubectl",
    "run",
    "reader",
    "-n",
    "flux-system",
    "--image=localhost/busybox:test",
    "--restart=Never",
    "--attach",
    "--",
    "wget",
    "-O/dev/null",
    url,
)
print(f"pawl and its etcd are Ready at {', '.join(addresses)}")
