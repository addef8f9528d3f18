apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}
  labels:
    {{- include "fleet.labels" . | nindent 4 }}
spec:
  selector:
    {{- include "fleet.selector" . | nindent 4 }}
  ports:
    {{- range $name, $port := omit .Values.ports "metrics" }}
    - {name: {{ $name }}, port: {{ $port }}, targetPort: {{ $name }}}
    {{- end }}
