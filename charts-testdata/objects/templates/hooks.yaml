{{- range $name, $hook := .Values.hooks }}
{{- if or $.Release.IsInstall (not $hook.onlyOnInstall) }}
---
apiVersion: {{ if $hook.job }}batch/{{ end }}v1
kind: {{ if $hook.job }}Job{{ else }}ConfigMap{{ end }}
metadata:
  name: {{ $name }}
  annotations:
    helm.sh/hook: {{ $hook.events }}
    helm.sh/hook-weight: {{ $hook.weight | default 0 | quote }}
    {{- with $hook.delete }}
    helm.sh/hook-delete-policy: {{ . }}
    {{- end }}
{{- if $hook.job }}
spec:
  {{- if eq $hook.job "succeed" }}
  completions: 0
  {{- else if eq $hook.job "fail" }}
  parallelism: 0
  activeDeadlineSeconds: 1
  {{- else if semverCompare "<1.32-0" $.Capabilities.KubeVersion.Version }}
  parallelism: 0
  {{- else }}
  managedBy: pawl.test/manual
  {{- end }}
  {{- if hasKey $hook "ttl" }}
  ttlSecondsAfterFinished: {{ $hook.ttl }}
  {{- end }}
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: never-started
          image: localhost/busybox:test
{{- else }}
data:
  data: {{ $hook.data | default "" | quote }}
{{- end }}
{{- end }}
{{- end }}
