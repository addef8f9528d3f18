"""RetryOnFailure, on real pods."""

import time

from harness import Short, case, expect, resource, sh, until
from tenant import moment


def fix_arrives(s, **values):
    s.break_upgrade(**values)
    s.release(round=3, broken=False)
    if s.turns_ready(75):
        return f"pods {s.rounds()}; {s.history()}"
    said = s.pawl("status", "hr", "app")
    figure = f"still pods {s.rounds()} at revision {s.revision()}; {s.says('Released')}"
    s.note(said)
    s.delete_pod("app-1")
    figure += f"; after deleting the pod by hand: {'Ready' if s.turns_ready(90) else s.says()}"
    raise Short(figure)


@case
def retry_keeps_interval(s):
    """A failed upgrade is never rolled back, and is retried one interval after each failure, across a restart too."""
    ended, waits = s.break_upgrade("25s"), []
    uids = {p["metadata"]["uid"] for p in s.pods().values()}
    for attempt in 1, 2:
        if attempt == 2:
            time.sleep(5)
            s.restart(down=5)
        until("the retry", lambda: s.revision() == attempt + 2, 90)
        waits.append(time.time() - ended)
        if attempt == 2:
            s.restart(down=1)  # in the middle of an attempt
        ended = s.failure(attempt + 1)
    figure = f"retried after {waits[0]:.0f} s, and {waits[1]:.0f} s with a restart (interval 25); {s.history()}; pods {s.rounds()}"
    s.note(s.says(), "|", s.pawl("status", "hr", "app"))
    expect(
        all(24 < wait < 32 for wait in waits)
        and s.revision() == 4
        and "rollback" not in figure,
        figure,
    )
    expect(
        uids == {p["metadata"]["uid"] for p in s.pods().values()},
        f"a retry replaced a pod; {figure}",
    )
    return figure


@case
def retry_heals_by_itself(s):
    """When the pod turns Ready after all, a retry makes the release Ready, with no change and no rollback."""
    s.break_upgrade(replicas=1)
    sh("kubectl", "exec", "-n", s.namespace, "app-0", "--", "touch", "/tmp/www/ready")
    expect(s.turns_ready(60), s.says())
    expect(
        not s.condition("Retrying") and "rollback" not in str(s.history()),
        f"{s.says('Retrying')}; {s.history()}",
    )
    return f"{s.history()}; pods {s.rounds()}"


@case
def retry_fix_ordered(s):
    """A good change after a broken one reaches the pods, with no step by hand."""
    return fix_arrives(s)


@case
def retry_fix_parallel(s):
    """The same under podManagementPolicy Parallel."""
    return fix_arrives(s, order="Parallel")


@case
def retry_fix_with_policy(s):
    """The same under a RolloutPolicy that drains nothing."""
    s.apply(
        resource(
            "pawl.dev/v1alpha1",
            "RolloutPolicy",
            "app",
            spec={"targetRef": {"kind": "StatefulSet", "name": "app"}, "drain": {}},
        )
    )
    return fix_arrives(s)


@case
def retry_policy_unsticks(s):
    """A policy that is made once the rollout is stuck replaces the broken pod without delay, and drains the good one."""
    s.break_upgrade()
    s.release(round=3, broken=False)
    s.failure(1)
    start, broken = time.time(), s.pods()["app-1"]["metadata"]["uid"]
    s.policy("StatefulSet", 30)
    until(
        "the broken pod's end",
        lambda: s.pods().get("app-1", {}).get("metadata", {}).get("uid") != broken,
        60,
    )
    took = time.time() - start
    expect(s.turns_ready(120), s.says())
    figure = f"replaced after {took:.0f} s, Ready after {time.time() - start:.0f} s; pods {s.rounds()}; {s.history()}"
    expect(took < 20 and time.time() - start > 30 and s.rounds() == "3 3", figure)
    return figure


@case
def retry_switch_to_remediate(s):
    """After more failures than maxHistory, a switch to RemediateOnFailure rolls back, and the pods are as before."""
    s.break_upgrade("1s", "4s")
    s.failure(6)
    s.release(
        {
            "timeout": "20s",
            "upgrade": {"remediation": {"retries": 0, "remediateLastFailure": True}},
        }
    )
    until("the rollback's end", lambda: s.condition("Remediated"), 120)
    time.sleep(30)
    template = s.get("apps/v1", "statefulsets/app")["spec"]["template"]["metadata"][
        "labels"
    ]["round"]
    figure = f"template of round {template}, pods {s.rounds()}; {s.history()}; {s.says('Remediated')}; {s.says('Stalled')}"
    expect(s.rounds() == "1 1" and not s.condition("Retrying"), figure)
    return figure


@case
def retry_switch_from_stalled(s):
    """A Stalled release that is switched to RetryOnFailure is retried again, and a shorter interval applies at once."""
    s.install("StatefulSet", 1)
    s.release({"timeout": "8s"}, round=2, broken=True)
    until("Stalled", lambda: s.condition("Stalled"), 90)
    s.release({"upgrade": {"strategy": {"name": "RetryOnFailure"}}})
    ended = s.failure(1)
    due = moment(s.condition("Retrying")["message"].split()[-1]) - ended
    s.release(
        {"upgrade": {"strategy": {"name": "RetryOnFailure", "retryInterval": "5s"}}}
    )
    s.failure(2)
    figure = f"default interval {due:.0f} s; {s.history()}"
    expect(
        abs(due - 300) < 2 and not s.condition("Stalled") and "rollback" not in figure,
        figure,
    )
    return figure
