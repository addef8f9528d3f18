# promtool test rules tests/alerts.yaml
rule_files: [../config/alerts/rules.yaml]
evaluation_interval: 1m
tests:
  - name: a stalled release raises one alert, and a suspended one none
    interval: 1m
    input_series:
      - {series: 'pawl_resource_ready{kind="HelmRelease",namespace="a",name="stalled"}', values: 0x40}
      - {series: 'pawl_resource_stalled{kind="HelmRelease",namespace="a",name="stalled"}', values: 1x40}
      - {series: 'pawl_resource_ready{kind="HelmRelease",namespace="a",name="suspended"}', values: 0x40}
      - {series: 'pawl_resource_stalled{kind="HelmRelease",namespace="a",name="suspended"}', values: 1x40}
      - {series: 'pawl_resource_suspended{kind="HelmRelease",namespace="a",name="suspended"}', values: 1x40}
    alert_rule_test:
      - {eval_time: 35m, alertname: PawlNotReady}
      - eval_time: 35m
        alertname: PawlStalled
        exp_alerts:
          - exp_labels: {kind: HelmRelease, namespace: a, name: stalled}
            exp_annotations: {summary: HelmRelease a/stalled waits for a person}
  - name: a held deletion
    interval: 1m
    input_series:
      - {series: 'pawl_resource_held{kind="Kustomization",namespace="a",name="apps"}', values: 1x10}
    alert_rule_test:
      - {eval_time: 4m, alertname: PawlHeld}
      - eval_time: 5m
        alertname: PawlHeld
        exp_alerts:
          - exp_labels: {kind: Kustomization, namespace: a, name: apps}
            exp_annotations: {summary: Kustomization a/apps holds a deletion or a change; its status says how to release it}
  - name: a release that keeps failing
    interval: 1m
    input_series:
      - {series: 'pawl_resource_ready{kind="HelmRelease",namespace="a",name="db"}', values: 0x40}
      - {series: 'pawl_release_failed_attempts{kind="HelmRelease",namespace="a",name="db"}', values: 0+1x40}
    alert_rule_test:
      - {eval_time: 4m, alertname: PawlKeepsRetrying}
      - eval_time: 5m
        alertname: PawlKeepsRetrying
        exp_alerts:
          - exp_labels: {kind: HelmRelease, namespace: a, name: db}
            exp_annotations: {summary: HelmRelease a/db has failed 5 times}
      - {eval_time: 29m, alertname: PawlNotReady}
      - eval_time: 31m
        alertname: PawlNotReady
        exp_alerts:
          - exp_labels: {kind: HelmRelease, namespace: a, name: db}
            exp_annotations: {summary: HelmRelease a/db has not been Ready for 30 minutes}
  - name: only standbys are left
    interval: 1m
    input_series:
      - {series: 'pawl_leader{pod="a"}', values: 1x5 0x20}
      - {series: 'pawl_leader{pod="b"}', values: 0x25}
    alert_rule_test:
      - {eval_time: 7m, alertname: PawlAbsent}
      - eval_time: 12m
        alertname: PawlAbsent
        exp_alerts:
          - exp_annotations: {summary: No pawl process is reconciling}
  - name: a rollout that stays blocked
    interval: 1m
    input_series:
      - {series: 'pawl_rollout_blocked{kind="RolloutPolicy",namespace="a",name="db"}', values: 1 1 0 1x10}
    alert_rule_test:
      - {eval_time: 6m, alertname: PawlRolloutBlocked}
      - eval_time: 9m
        alertname: PawlRolloutBlocked
        exp_alerts:
          - exp_labels: {kind: RolloutPolicy, namespace: a, name: db}
            exp_annotations: {summary: RolloutPolicy a/db cannot go on; its status says why}
  - name: an etcd with a member down, whose backup falls behind
    interval: 1m
    input_series:
      - {series: 'pawl_etcd_unhealthy_members{namespace="a",name="main",shard="default"}', values: 1x20}
      - {series: 'pawl_etcd_backup_failing{namespace="a",name="main",shard="default"}', values: 0x20}
      - {series: 'pawl_etcd_backup_age_seconds{namespace="a",name="main",shard="default"}', values: 0+60x20}
      - {series: 'pawl_etcd_rehearsal_failed{namespace="a",name="main",shard="default"}', values: 0 0 1}
    alert_rule_test:
      - {eval_time: 1m, alertname: PawlEtcdRehearsalFailed}
      - eval_time: 2m
        alertname: PawlEtcdRehearsalFailed
        exp_alerts:
          - exp_labels: {namespace: a, name: main, shard: default}
            exp_annotations: {summary: The backup of shard default of etcd a/main failed its rehearsal}
      - {eval_time: 7m, alertname: PawlEtcdBackupBehind}
      - eval_time: 8m
        alertname: PawlEtcdBackupBehind
        exp_alerts:
          - exp_labels: {namespace: a, name: main, shard: default}
            exp_annotations: {summary: Shard default of etcd a/main is not being backed up}
      - {eval_time: 9m, alertname: PawlEtcdDegraded}
      - eval_time: 10m
        alertname: PawlEtcdDegraded
        exp_alerts:
          - exp_labels: {namespace: a, name: main, shard: default}
            exp_annotations: {summary: Shard default of etcd a/main has 1 unhealthy members}
  - name: a rehearsal that is skipped once, and later again and again
    interval: 1m
    input_series:
      - {series: 'pawl_etcd_rehearsal_missed{namespace="a",name="main",shard="default"}', values: 1x59 0x59 1x200}
    alert_rule_test:
      - {eval_time: 299m, alertname: PawlEtcdRehearsalMissed}
      - eval_time: 301m
        alertname: PawlEtcdRehearsalMissed
        exp_alerts:
          - exp_labels: {namespace: a, name: main, shard: default}
            exp_annotations: {summary: The backup of shard default of etcd a/main is not being rehearsed}
  - name: a Provider that is down, and one that has refused a single message
    input_series:
      - {series: 'pawl_provider_failing{name="down", namespace="a"}', values: 1x15}
      - {series: 'pawl_provider_waiting{name="down", namespace="a"}', values: 3x15}
      - {series: 'pawl_provider_failing{name="picky", namespace="a"}', values: 1x15}
      - {series: 'pawl_provider_waiting{name="picky", namespace="a"}', values: 0x15}
    alert_rule_test:
      - eval_time: 10m
        alertname: PawlProviderFailing
        exp_alerts:
          - exp_labels: {name: down, namespace: a}
            exp_annotations: {summary: Provider a/down gets no messages; its events say why}
