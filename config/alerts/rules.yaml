# Example Prometheus rules. Change the times to fit.
groups:
  - name: pawl
    rules:
      - alert: PawlStalled
        expr: pawl_resource_stalled == 1 unless pawl_resource_suspended == 1
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.namespace }}/{{ $labels.name }} waits for a person"
      - alert: PawlHeld
        expr: pawl_resource_held == 1 unless pawl_resource_suspended == 1 unless pawl_resource_awaiting_window == 1
        for: 5m
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.namespace }}/{{ $labels.name }} holds a deletion or a change; its status says how to release it"
      - alert: PawlNotReady
        expr: >-
          pawl_resource_ready == 0 unless pawl_resource_suspended == 1 unless pawl_resource_stalled == 1
          unless pawl_resource_awaiting_window == 1
        for: 30m
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.namespace }}/{{ $labels.name }} has not been Ready for 30 minutes"
      - alert: PawlKeepsRetrying
        expr: pawl_release_failed_attempts >= 5 and pawl_resource_ready == 0
        annotations:
          summary: "HelmRelease {{ $labels.namespace }}/{{ $labels.name }} has failed {{ $value }} times"
      - alert: PawlEtcdDegraded
        expr: pawl_etcd_unhealthy_members > 0
        for: 10m
        annotations:
          summary: "Shard {{ $labels.shard }} of etcd {{ $labels.namespace }}/{{ $labels.name }} has {{ $value }} unhealthy members"
      - alert: PawlEtcdBackupBehind
        expr: pawl_etcd_backup_failing == 1 or pawl_etcd_backup_age_seconds > 300
        for: 2m
        annotations:
          summary: "Shard {{ $labels.shard }} of etcd {{ $labels.namespace }}/{{ $labels.name }} is not being backed up"
      - alert: PawlEtcdRehearsalFailed
        expr: pawl_etcd_rehearsal_failed == 1
        annotations:
          summary: "The backup of shard {{ $labels.shard }} of etcd {{ $labels.namespace }}/{{ $labels.name }} failed its rehearsal"
      - alert: PawlEtcdRehearsalMissed
        expr: pawl_etcd_rehearsal_missed == 1
        for: 3h
        annotations:
          summary: "The backup of shard {{ $labels.shard }} of etcd {{ $labels.namespace }}/{{ $labels.name }} is not being rehearsed"
      - alert: PawlProviderFailing
        expr: pawl_provider_failing == 1 and pawl_provider_waiting > 0
        for: 10m
        annotations:
          summary: "Provider {{ $labels.namespace }}/{{ $labels.name }} gets no messages; its events say why"
      - alert: PawlAbsent
        expr: absent(pawl_leader == 1)
        for: 5m
        annotations:
          summary: No pawl process is reconciling
      - alert: PawlRolloutBlocked
        expr: pawl_rollout_blocked == 1
        for: 5m
        annotations:
          summary: "RolloutPolicy {{ $labels.namespace }}/{{ $labels.name }} cannot go on; its status says why"
