"""RolloutPolicy drains real pods, which hold open connections."""

import contextlib
import re
import subprocess
import time

from harness import Short, case, expect, resource, sh, until
from tenant import fetch


@case
def drain_rollout(s):
    """A Deployment's old pods leave the Service, keep their connections for the delay, and no new connection fails."""
    lives = s.governed("Deployment", 2, 20)
    s.release(round=2)
    figure = lives.drained(2, 20)
    expect(s.is_released() and None not in lives.answers, f"{figure}; {s.says()}")
    return figure


@case
def drain_scale_in(s):
    """Scaling a Deployment from 3 to 1 drains two pods, and no new connection fails."""
    lives = s.governed("Deployment", 3, 15)
    s.release(replicas=1)
    figure = lives.drained(2, 15)
    expect(None not in lives.answers, figure)
    return figure


@case
def drain_scale_to_zero(s):
    """Scaling a Deployment from 4 to 0 drains all four at once."""
    lives = s.governed("Deployment", 4, 15)
    s.release(replicas=0)
    return lives.drained(4, 15)


@case
def drain_stateful_rollout(s):
    """A StatefulSet's pods drain one at a time, across a restart of the controller too."""
    lives = s.governed("StatefulSet", 2, 12)
    s.release(round=2)
    lives.await_stamps(1)
    s.restart(down=3)
    figure = lives.drained(2, 12)
    expect(
        lives.left["app-0"] > lives.deleted["app-1"] and s.turns_ready(60),
        f"{figure}; {s.says()}",
    )
    return figure


@case
def drain_stateful_scale_in(s):
    """Scaling a StatefulSet in drains the pod, as it does for a Deployment."""
    lives = s.governed("StatefulSet", 2, 30)
    s.release(replicas=1)
    try:
        return lives.drained(1, 30)
    except Short as short:
        raise Short(
            f"{short}; the policy says {s.verdict()}; its events: {s.events('RolloutPolicy')}"
        )


@case
def drain_stateful_revert(s):
    """If the change is reverted during a drain, the pod that was marked unhealthy is still replaced, and no other."""
    lives = s.governed("StatefulSet", 2, 20)
    s.release(round=2)
    lives.await_stamps(1)
    s.release(round=1)
    figure = lives.drained(1, 20)
    expect(
        s.turns_ready(60) and s.rounds() == "1 1" and len(lives.deleted) == 1,
        f"{figure}; pods {s.rounds()}; {s.says()}",
    )
    return figure


@case
def drain_outlasts_timeout(s):
    """A StatefulSet's drain that outlasts the release's timeout is not rolled back, or else the status names the drain."""
    lives = s.governed("StatefulSet", 2, 30)
    s.release({"timeout": "20s", "upgrade": {"remediation": {"retries": 1}}}, round=2)
    with contextlib.suppress(Short):
        until("an end", lambda: s.is_released() or s.condition("Stalled"), 150)
    figure = f"pods {s.rounds()}; {s.history()}; {s.says()}; {len(lives.deleted)} of the first pods deleted"
    expect(
        s.is_released()
        or re.search("(?i)drain|RolloutPolicy", s.says().replace(s.namespace, "")),
        figure,
    )
    return figure


@case
def drain_delay_changed(s):
    """A delay that is raised during a drain keeps the pods, one that is lowered lets them go, and no new pod restarts."""
    lives = s.governed("Deployment", 2, 20)
    s.release(round=2)
    start = lives.await_stamps(2)
    new = set(s.pods()) - set(lives.old)
    s.policy("Deployment", 3600)
    time.sleep(max(0, start + 30 - time.time()))
    expect(not lives.deleted, "deleted at the old delay")
    s.policy("Deployment", 40)
    figure = lives.drained(2, 40, seconds=30)
    expect(new <= set(s.pods()), f"{figure}; new pods were replaced")
    return figure


@case
def drain_restart(s):
    """A controller that is killed during a drain neither shortens the delay nor starts it again."""
    lives = s.governed("Deployment", 2, 35)
    s.release(round=2)
    lives.await_stamps(2)
    time.sleep(5)
    s.restart(down=12)
    figure = lives.drained(2, 35)
    expect(
        all(at - lives.stamped[name] < 42 for name, at in lives.deleted.items()),
        f"late: {figure}",
    )
    return figure


@case
def drain_controller_down(s):
    """A rollout that starts while the controller is down deletes no old pod, and they drain when it is back."""
    lives = s.governed("Deployment", 2, 12)
    s.kill()
    sh("kubectl", "rollout", "restart", "-n", s.namespace, "deployment/app")
    time.sleep(25)
    expect(not lives.deleted, "deleted while the controller was down")
    s.start()
    return lives.drained(2, 12)


@case
def drain_mark_fails(s):
    """While the request gets 500 no timer runs. On 404 the pod gets SIGTERM, once, and then drains."""
    lives = s.governed("Deployment", 1, 15, path="/cgi-bin/broken", fallback="SIGTERM")
    s.release(round=2)
    until("the verdict", lambda: "MarkUnhealthyFailed" in s.verdict(), 90)
    time.sleep(20)
    said = f"the policy: {s.verdict()}; the release: {s.says()}"
    expect(not lives.stamped and not lives.deleted, said)
    s.policy("Deployment", 15, path="/cgi-bin/none", fallback="SIGTERM")
    lives.await_stamps(1)
    s.restart()
    time.sleep(6)
    signals = fetch(next(iter(lives.old.values()))["status"]["podIP"], "signals")
    figure = f"{said}; signals {signals!r}; {lives.drained(1, 15)}"
    expect(signals == "TERM", figure)
    return figure


@case
def drain_with_budget(s):
    """While old pods drain, a budget of maxUnavailable 1 still lets one of the new, healthy pods be evicted, and only one."""
    lives = s.governed("Deployment", 2, 3600)
    s.apply(
        resource(
            "policy/v1",
            "PodDisruptionBudget",
            "app",
            spec={"maxUnavailable": 1, "selector": {"matchLabels": {"app": "app"}}},
        )
    )
    s.release(round=2)
    lives.await_stamps(2)
    time.sleep(5)
    status = s.get("policy/v1", "poddisruptionbudgets/app")["status"]
    figure = f"{ {k: status[k] for k in ('expectedPods', 'currentHealthy', 'disruptionsAllowed')} }; {s.events('PodDisruptionBudget')}"
    expect(status["disruptionsAllowed"] == 1, figure)
    return figure


@case
def drain_with_node_drain(s):
    """`kubectl drain` needs no --force for a node that has a draining pod, as it needs none before the rollout."""

    def rehearse():
        done = subprocess.run(
            [
                "kubectl",
                "drain",
                "node",
                "--dry-run=client",
                f"--pod-selector=pawl.dev/held={uid}",
            ],
            text=True,
            capture_output=True,
            check=False,
        )
        return done.returncode, " ".join(done.stderr.split())[:260]

    lives = s.governed("Deployment", 1, 3600)
    uid = s.get("pawl.dev/v1alpha1", "rolloutpolicies/app")["metadata"]["uid"]
    before = rehearse()
    s.release(round=2)
    lives.await_stamps(1)
    during = rehearse()
    figure = f"exit code before the rollout {before[0]}, during the drain {during}"
    expect(not before[0] and not during[0], figure)
    return figure


@case
def drain_bad_rollout(s):
    """A rollout to pods that never turn Ready drains no old pod, and the fix removes the bad ones without delay."""
    lives = s.governed("Deployment", 2, 40)
    s.release(
        {"timeout": "12s", "upgrade": {"strategy": {"name": "RetryOnFailure"}}},
        round=2,
        broken=True,
    )
    s.failure(1)
    expect(not lives.left, f"old pods left the Service: {s.rounds()}")
    s.release({"timeout": "2m"}, round=3, broken=False)
    until("the bad pods' end", lambda: "2" not in s.rounds(), 30)
    figure = lives.drained(2, 40)
    expect(s.is_released() and None not in lives.answers, f"{figure}; {s.says()}")
    return figure
