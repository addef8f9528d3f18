{{- /* ConfigMaps are applied before Services, so this changes even if a shard is then refused. */ -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
data:
  version: {{ .Chart.AppVersion | quote }}
  shards: {{ .Values.shards | quote }}
