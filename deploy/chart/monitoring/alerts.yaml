# Prometheus rules for a job named "plumb". docs/operations.md says what to do about each alert.
groups:
  - name: plumb
    rules:
      - alert: PlumbDown
        expr: absent(up{job="plumb"} == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica of Plumb answers, so nothing is compared or synced.
      - alert: PlumbApplicationNotCompared
        expr: |
          max by (namespace, name) (
            argocd_app_info{job="plumb", sync_status="Unknown"}
            or argocd_app_condition{job="plumb", condition="ComparisonError"}
          )
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.name }} cannot be compared with its source. Its conditions say why."
      - alert: PlumbStatusNotWritten
        expr: sum(increase(plumb_failures_total{job="plumb", stage="status"}[10m])) > 0
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: Plumb cannot write an Application's status, so what it shows is stale. The log names the Application.
      - alert: PlumbReconciliationCrashed
        expr: sum(increase(plumb_failures_total{job="plumb", stage="internal"}[1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: A reconciliation crashed. This is a bug in Plumb, and the log has its stack.
      # A sync's counter is born with its first value, which increase() cannot see. The second half finds those.
      - alert: PlumbSyncFailed
        expr: |
          sum by (namespace, name) (
            increase(argocd_app_sync_total{job="plumb", phase=~"Failed|Error", dry_run="false"}[30m]) > 0
            or (argocd_app_sync_total{job="plumb", phase=~"Failed|Error", dry_run="false"}
              unless argocd_app_sync_total{job="plumb"} offset 30m)
          )
        labels: {severity: warning}
        annotations:
          summary: "A sync of {{ $labels.namespace }}/{{ $labels.name }} failed in the last half hour."
      - alert: PlumbApplicationOutOfSync
        expr: max by (namespace, name) (argocd_app_info{job="plumb", sync_status="OutOfSync", autosync_enabled="true"})
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.name }} syncs automatically, yet stays OutOfSync."
      - alert: PlumbApplicationDegraded
        expr: max by (namespace, name) (argocd_app_info{job="plumb", health_status="Degraded"})
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.name }} is Degraded."
      - alert: PlumbApplicationSetFailing
        expr: |
          max by (namespace, name) (
            argocd_appset_info{job="plumb", resource_update_status!~"ApplicationSetUpToDate|Unknown"}
          )
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The ApplicationSet {{ $labels.namespace }}/{{ $labels.name }} cannot bring its Applications up to date."
      - alert: PlumbClusterUnreachable
        expr: min by (server) (argocd_cluster_connection_status{job="plumb"}) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Plumb cannot reach {{ $labels.server }}."
      - alert: PlumbRepositoryUnreadable
        expr: |
          sum by (repo) (increase(argocd_git_lsremote_fail_total{job="plumb"}[10m])) > 0
          or sum by (repo) (increase(argocd_git_fetch_fail_total{job="plumb"}[10m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Plumb cannot read {{ $labels.repo }}."
      - alert: PlumbStandingBy
        expr: max by (controller) (plumb_standing_by{job="plumb"}) == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Plumb leaves the work of the {{ $labels.controller }} to Argo CD, or cannot list Pods to tell if it must."
