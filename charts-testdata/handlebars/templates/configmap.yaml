apiVersion: v1
kind: ConfigMap
metadata:
  name: {{Release.Name}}
  labels:
    {{> labels}}
data:
  greeting: {{quote (required "greeting must be set" Values.greeting)}}
  maxBytes: "{{Values.maxBytes}}"
  {{#each Values.settings as |value key|}}
  {{key}}: {{quote (upper value)}}
  {{/each}}
