apiVersion: batch/v1
kind: Job
metadata:
  name: {{ .Release.Name }}-smoke
  annotations:
    helm.sh/hook: post-install,post-upgrade
spec:
  template:
    spec: {{- include "web.check" . | nindent 6 }}
---
apiVersion: v1
kind: Pod
metadata:
  name: {{ .Release.Name }}-test
  annotations:
    helm.sh/hook: test
spec: {{- include "web.check" . | nindent 2 }}
