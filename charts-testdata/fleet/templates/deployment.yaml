apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
  labels:
    {{- include "fleet.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicaCount }}
  selector:
    matchLabels:
      {{- include "fleet.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "fleet.selector" . | nindent 8 }}
      annotations:
        {{- toYaml .Values.podAnnotations | nindent 8 }}
    spec:
      containers:
        - name: server
          image: {{ .Values.image }}
          args:
            {{- range $name, $value := .Values.options }}
            - --{{ $name }}={{ $value }}
            {{- end }}
          env:
            - {name: RELEASE, value: {{ .Release.Name | quote }}}
          ports:
            {{- range $name, $port := .Values.ports }}
            - {name: {{ $name }}, containerPort: {{ $port }}}
            {{- end }}
          {{- range list "liveness" "readiness" }}
          {{ . }}Probe:
            httpGet: {port: http, path: /{{ . }}}
            timeoutSeconds: 5
          {{- end }}
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          volumeMounts:
            - {name: scratch, mountPath: /scratch}
      volumes:
        - {name: scratch, emptyDir: {}}
