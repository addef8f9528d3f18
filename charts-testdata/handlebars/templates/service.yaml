{{#if Values.service.enabled}}
apiVersion: v1
kind: Service
metadata:
  name: {{Release.Name}}
  labels:
    {{> labels}}
spec:
  clusterIP: None
  ports:{{nindent 4 (toYaml Values.ports)}}
{{/if}}
