{{- $name := .Release.Name }}
{{- $domain := printf "%s.%s.svc.cluster.local" $name .Release.Namespace }}
{{- $scheme := ternary "https" "http" (ne .Values.tlsSecret "") }}
{{- $container := ternary "etcd" "server" .Values.bitnami }}
{{- if .Values.bitnami }}
{{- $kept := dig "data" "key" "" (lookup "v1" "Secret" .Release.Namespace "jwt") }}
apiVersion: v1
kind: Secret
metadata:
  name: jwt
data:
  key: {{ $kept | default (genPrivateKey "ecdsa" | b64enc) }}
---
{{- end }}
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app: {{ $name }}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}
spec:
  replicas: {{ .Values.replicas }}
  serviceName: {{ $name }}
  podManagementPolicy: {{ .Values.podManagementPolicy }}
  minReadySeconds: {{ .Values.minReadySeconds }}
  updateStrategy: {{ toJson .Values.updateStrategy }}
  selector:
    matchLabels: {app: {{ $name }}}
  template:
    metadata:
      labels: {app: {{ $name }}}
      annotations:
        note: {{ quote .Values.note }}
        kubectl.kubernetes.io/default-container: {{ $container }}
    spec:
      terminationGracePeriodSeconds: 10
      containers:
        {{- if .Values.sidecar }}
        - name: sidecar
          image: localhost/etcd:{{ .Values.version }}
          imagePullPolicy: Never
          command:
            - sh
            - -c
            - |
              cd /tmp && mkdir cgi-bin && touch healthy
              printf '#!/bin/sh\nrm -f /tmp/healthy\necho\n' >cgi-bin/unhealthy
              chmod +x cgi-bin/unhealthy
              trap exit TERM
              httpd -f -p 3080 &
              wait
          ports: [{containerPort: 3080}]
          readinessProbe: {httpGet: {port: 3080, path: /healthy}, periodSeconds: 1, timeoutSeconds: 10, failureThreshold: 1}
        {{- end }}
        - name: {{ $container }}
          image: localhost/etcd:{{ .Values.version }}
          imagePullPolicy: Never
          command:
            - sh
            - -c
            - |
              # The file lasts as long as the pod, and makes it crash-loop.
              [ ! -e /scratch/crash ] || exit 1
              last=$((FOUNDERS - 1)) own=${ETCD_NAME##*-}
              [ "$own" -le "$last" ] || export last="$own" ETCD_INITIAL_CLUSTER_STATE=existing
              for i in `seq 0 "$last"`; do peers="$peers,{{ $name }}-$i=http://{{ $name }}-$i.{{ $domain }}:2380"; done
              ETCD_INITIAL_CLUSTER=${peers#,} exec etcd
          env:
            - {name: FOUNDERS, value: {{ .Values.founders | default .Values.replicas | quote }}}
            - {name: ETCD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: ETCD_DATA_DIR, value: /data/etcd}
            - {name: ETCD_LISTEN_CLIENT_URLS, value: "{{ $scheme }}://0.0.0.0:2379"}
            - {name: ETCD_ADVERTISE_CLIENT_URLS, value: "{{ $scheme }}://$(ETCD_NAME).{{ $domain }}:2379"}
            - {name: ETCD_LISTEN_PEER_URLS, value: "http://0.0.0.0:2380"}
            - {name: ETCD_INITIAL_ADVERTISE_PEER_URLS, value: "http://$(ETCD_NAME).{{ $domain }}:2380"}
            - {name: ETCD_LISTEN_METRICS_URLS, value: "http://0.0.0.0:2381"}
            - {name: ETCD_ELECTION_TIMEOUT, value: {{ quote .Values.electionMillis }}}
            - {name: ETCD_HEARTBEAT_INTERVAL, value: {{ div .Values.electionMillis 10 | quote }}}
            - {name: ETCD_UNSAFE_NO_FSYNC, value: {{ not .Values.fsync | quote }}}
            - {name: ETCD_PRE_VOTE, value: "true"}
            # A late failure to reach a replaced pod can mark its successor inactive for good, and no member can be added.
            - {name: ETCD_STRICT_RECONFIG_CHECK, value: "false"}
            - {name: ETCD_BCRYPT_COST, value: "4"}
            {{- if .Values.tlsSecret }}
            - {name: ETCD_CLIENT_CERT_AUTH, value: "true"}
            - {name: ETCD_CERT_FILE, value: /certs/tls.crt}
            - {name: ETCD_KEY_FILE, value: /certs/tls.key}
            - {name: ETCD_TRUSTED_CA_FILE, value: /certs/ca.crt}
            {{- end }}
            {{- if .Values.bitnami }}
            - {name: ETCD_ROOT_PASSWORD_FILE, value: /opt/etcd/secrets/etcd-root-password}
            - {name: ETCD_AUTH_TOKEN, value: "jwt,priv-key=/opt/etcd/token/key,sign-method=ES256,ttl=10m"}
            {{- else if .Values.passwordSecret }}
            - {name: ETCD_ROOT_PASSWORD, valueFrom: {secretKeyRef: {name: {{ .Values.passwordSecret }}, key: password}}}
            {{- end }}
          {{- if .Values.bitnami }}
          ports: [{name: client, containerPort: 2379}, {name: peer, containerPort: 2380}]
          {{- end }}
          # With no readiness probe, a member that has joined stays Ready even when it is cut off.
          startupProbe:
            {{- if eq .Values.podManagementPolicy "Parallel" }}
            httpGet: {port: 2381, path: /health}
            {{- else }}
            # The first member has no quorum until the second is let in.
            tcpSocket: {port: 2380}
            {{- end }}
            periodSeconds: 1
            timeoutSeconds: 10
            failureThreshold: 600
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: scratch, mountPath: /scratch}
            {{- if .Values.tlsSecret }}
            - {name: certs, mountPath: /certs}
            {{- end }}
            {{- if .Values.bitnami }}
            - {name: password, mountPath: /opt/etcd/secrets}
            - {name: token, mountPath: /opt/etcd/token}
            {{- end }}
      volumes:
        - {name: scratch, emptyDir: {}}
        {{- with .Values.tlsSecret }}
        - {name: certs, secret: {secretName: {{ . }}}}
        {{- end }}
        {{- if .Values.bitnami }}
        - name: password
          projected: {sources: [{secret: {name: {{ .Values.passwordSecret }}, items: [{key: password, path: etcd-root-password}]}}]}
        - {name: token, secret: {secretName: jwt}}
        {{- end }}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: {{ .Values.storage }}}}}
