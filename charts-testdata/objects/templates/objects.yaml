{{- range $name, $object := .Values.objects }}
---
{{ tpl (merge (deepCopy $object) (dict "metadata" (dict "name" $name)) | toYaml) $ }}
{{- end }}
