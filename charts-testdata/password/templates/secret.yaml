{{- $old := lookup "v1" "Secret" .Release.Namespace .Release.Name }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ .Release.Name }}
  annotations:
    config-maps: {{ range (lookup "v1" "ConfigMap" .Release.Namespace "").items }}{{ .kind }}/{{ .metadata.name }};{{ else }}none{{ end }}
data:
  password: {{ dig "data" "password" (randAlphaNum 24 | b64enc) $old }}
