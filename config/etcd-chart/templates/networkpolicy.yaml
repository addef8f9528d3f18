{{- if hasKey .Values "networkPolicy" }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ .Release.Name }}
  labels: {{ toJson .Values.labels }}
spec:
  podSelector:
    matchLabels: {{ toJson .Values.labels }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 2379}, {port: 2380}]
      from:
        - podSelector:
            matchLabels: {{ toJson .Values.labels }}
    {{- range $sources, $port := dict "clients" 2379 "metrics" 2381 }}
    - ports: [{port: {{ $port }}}]
      {{- with get $.Values.networkPolicy $sources }}
      from: {{ toJson . }}
      {{- end }}
    {{- end }}
{{- end }}
