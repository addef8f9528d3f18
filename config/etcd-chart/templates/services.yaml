apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-client
  labels: {{ toJson .Values.labels }}
spec:
  selector: {{ toJson .Values.labels }}
  ports:
    - {name: client, port: 2379}
---
# Members must find each other before they are ready.
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-peer
  labels: {{ toJson .Values.labels }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{ toJson .Values.labels }}
  ports:
    - {name: client, port: 2379}
    - {name: peer, port: 2380}
    - {name: metrics, port: 2381}
{{- if gt (int .Values.replicas) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ .Release.Name }}
  labels: {{ toJson .Values.labels }}
spec:
  minAvailable: {{ div .Values.replicas 2 | add1 }}
  selector:
    matchLabels: {{ toJson .Values.labels }}
{{- end }}
