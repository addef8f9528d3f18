{{- range until (int .Values.shards) }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $.Release.Name }}-shard-{{ . }}
spec:
  clusterIP: None
  ports:
    - name: client
      port: 8080
{{- end }}
