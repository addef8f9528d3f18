apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
data:
  version: {{ .Chart.Version | quote }}
  note: {{ .Values.note | quote }}
  isInstall: {{ .Release.IsInstall | quote }}
{{- if .Values.broken }}
  broken: {{ .Values.missing.field }}
{{- end }}
