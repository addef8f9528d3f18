apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}
spec:
  selector: {app: {{ .Release.Name }}}
  ports:
    - port: 9000
---
apiVersion: apps/v1
kind: {{ .Values.kind }}
metadata:
  name: {{ .Release.Name }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {app: {{ .Release.Name }}}
  template:
    metadata:
      labels: {app: {{ .Release.Name }}}
    spec:
      terminationGracePeriodSeconds: 1
      containers:
        - name: proxy
          image: localhost/busybox:test
          imagePullPolicy: Never
          env:
            - {name: NOTE, value: {{ quote .Values.note }}}
          command:
            - sh
            - -c
            - |
              cd /tmp && mkdir cgi-bin && touch healthy signals
              printf '#!/bin/sh\n[ $REQUEST_METHOD != POST ] || rm -f /tmp/healthy\necho\n' >cgi-bin/unhealthy
              chmod +x cgi-bin/unhealthy
              trap 'echo TERM >>signals; rm -f healthy' TERM
              nc -ll -p 9000 -e sh -c 'while read -r _; do echo "$NOTE"; done' &
              httpd -f -p 3080 &
              while :; do wait; done
          readinessProbe: {httpGet: {port: 3080, path: /healthy}, periodSeconds: 1, timeoutSeconds: 10, failureThreshold: 1}
