# Example Prometheus rules. Change the times to fit.
groups:
  - name: pawl
    rules:
      - alert: PawlStalled
        expr: pawl_resource_stalled == 1 unless pawl_resource_suspended == 1
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.namespace }}/{{ $labels.name }} waits for a person"
      - alert: PawlNotReady
        expr: pawl_resource_ready == 0 unless pawl_resource_suspended == 1 unless pawl_resource_stalled == 1
        for: 30m
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.namespace }}/{{ $labels.name }} has not been Ready for 30 minutes"
      - alert: PawlKeepsRetrying
        expr: pawl_release_failed_attempts >= 5 and pawl_resource_ready == 0
        annotations:
          summary: "HelmRelease {{ $labels.namespace }}/{{ $labels.name }} has failed {{ $value }} times"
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
