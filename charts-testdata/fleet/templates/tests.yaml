{{- range $name, $port := .Values.ports }}
---
apiVersion: v1
kind: Pod
metadata:
  name: {{ $.Release.Name }}-{{ $name }}-{{ randAlphaNum 5 | lower }}
  labels:
    {{- include "fleet.labels" $ | nindent 4 }}
  annotations:
    helm.sh/hook: test
spec:
  restartPolicy: Never
  containers:
    - name: probe
      image: {{ $.Values.image }}
      command: [nc, -z, {{ $.Release.Name }}, {{ $port | quote }}]
{{- end }}
