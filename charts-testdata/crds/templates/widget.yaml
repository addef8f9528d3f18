{{- if .Capabilities.APIVersions.Has "widgets.pawl.test/v1/Widget" }}
apiVersion: widgets.pawl.test/v1
kind: Widget
metadata:
  name: {{ .Release.Name }}
  annotations:
    kube-version: {{ .Capabilities.KubeVersion.Version }}
{{- end }}
