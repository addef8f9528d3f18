{{- $container := include "web.container" . | fromYaml }}
{{- $_ := set $container "command" (list "sh" "-c" "echo \"$PAGE\" >/tmp/index.html && exec httpd -f -p 8080 -h /tmp") }}
{{- $_ := set $container "env" (list (dict "name" "PAGE" "value" .Values.page)) }}
{{- $_ := set $container "readinessProbe" (dict "httpGet" (dict "port" 8080) "periodSeconds" 1) }}
{{- $pod := dict "terminationGracePeriodSeconds" 0 "containers" (list (mergeOverwrite $container .Values.container)) }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {app: {{ .Release.Name }}}
  template:
    metadata:
      labels: {app: {{ .Release.Name }}}
    spec: {{- mergeOverwrite $pod .Values.pod | toYaml | nindent 6 }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}
spec:
  selector: {app: {{ .Release.Name }}}
  ports:
    - port: 8080
