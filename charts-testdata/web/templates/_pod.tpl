{{- define "web.container" -}}
name: main
image: localhost/busybox:test
imagePullPolicy: IfNotPresent
{{- end }}

{{/* A pod that ends well once the Service answers with the page. */}}
{{- define "web.check" -}}
restartPolicy: Never
terminationGracePeriodSeconds: 0
containers:
  - {{ include "web.container" . | nindent 4 | trim }}
    env:
      - {name: PAGE, value: {{ .Values.page | quote }}}
    command:
      - sh
      - -c
      - until [ "$(timeout 2 wget -qO- http://{{ .Release.Name }}:8080)" = "$PAGE" ]; do sleep 0.2; done
{{- end }}
