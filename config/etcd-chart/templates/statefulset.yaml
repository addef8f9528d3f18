{{- $scheme := ternary "https" "http" (hasKey .Values "tls") }}
{{- $host := printf "$(ETCD_NAME).%s-peer.%s.svc" .Release.Name .Release.Namespace }}
{{- $confined := `{allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}` }}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ .Release.Name }}
  labels: {{ toJson .Values.labels }}
spec:
  replicas: {{ .Values.replicas }}
  serviceName: {{ .Release.Name }}-peer
  # Pods start together; pawl lets them join one at a time.
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{ toJson .Values.labels }}
  template:
    metadata:
      {{- $labels := .Values.labels }}
      {{- if (.Values.identity).azure }}
      {{- $labels = merge (dict "azure.workload.identity/use" "true") $labels }}
      {{- end }}
      labels: {{ toJson $labels }}
      {{- with .Values.tls }}
      annotations:
        # etcd takes up a new certificate by itself, but a new CA only when it starts.
        pawl.dev/ca-digest: {{ quote .authority }}
      {{- end }}
    spec:
      {{- with .Values.identity }}
      serviceAccountName: {{ quote .serviceAccountName }}
      {{- end }}
      automountServiceAccountToken: false
      # A Service named etcd would set variables that etcd takes for its own.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 30
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      {{- $scheduling := .Values.scheduling | default dict }}
      {{- range $field, $value := omit $scheduling "spreadOver" }}
      {{ $field }}: {{ toJson $value }}
      {{- end }}
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
      {{- if has "Zones" $scheduling.spreadOver }}
      topologySpreadConstraints:
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          # With fewer zones, the loss of one would cost the quorum.
          minDomains: 3
          whenUnsatisfiable: DoNotSchedule
          labelSelector:
            matchLabels: {{ toJson .Values.labels }}
      {{- end }}
      affinity:
        podAntiAffinity:
          {{- if has "Nodes" $scheduling.spreadOver }}
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {{ toJson .Values.labels }}
          {{- end }}
          preferredDuringSchedulingIgnoredDuringExecution:
            {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
            - weight: 100
              podAffinityTerm:
                topologyKey: {{ . }}
                labelSelector:
                  matchLabels: {{ toJson $.Values.labels }}
            {{- end }}
      securityContext:
        runAsNonRoot: true
        {{- if not .Values.assignedUser }}
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        {{- end }}
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        - name: agent
          image: {{ quote .Values.agentImage }}
          args: [agent, install, /pawl/bin]
          resources: {{ toJson .Values.resources }}
          securityContext: {{ $confined }}
          volumeMounts:
            - {name: agent, mountPath: /pawl/bin}
      containers:
        - name: etcd
          image: {{ quote .Values.image }}
          command: [/pawl/bin/pawl, agent, run]
          args:
            - --volume=/var/lib/etcd
            - --settings=/pawl/settings/settings.json
            - --owner={{ .Values.owner }}
            {{- if .Values.tls }}
            - --client-tls=/pawl/tls/client
            {{- end }}
          env:
            - name: ETCD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            # Read anew at each start of the container, so that a member that missed a restore stays down.
            - name: PAWL_LEAST_TIMELINE
              valueFrom: {configMapKeyRef: {name: {{ .Release.Name }}-record, key: leastTimeline, optional: true}}
            - {name: SSL_CERT_FILE, value: /pawl/bin/roots.crt}
            - {name: ETCD_LISTEN_CLIENT_URLS, value: "{{ $scheme }}://0.0.0.0:2379"}
            - {name: ETCD_LISTEN_PEER_URLS, value: "{{ $scheme }}://0.0.0.0:2380"}
            - {name: ETCD_LISTEN_METRICS_URLS, value: "http://0.0.0.0:2381"}
            - {name: ETCD_ADVERTISE_CLIENT_URLS, value: "{{ $scheme }}://{{ $host }}:2379"}
            - {name: ETCD_INITIAL_ADVERTISE_PEER_URLS, value: "{{ $scheme }}://{{ $host }}:2380"}
            - {name: ETCD_QUOTA_BACKEND_BYTES, value: {{ quote .Values.quotaBytes }}}
            - {name: ETCD_AUTO_COMPACTION_RETENTION, value: 1h}
            - {name: ETCD_SNAPSHOT_COUNT, value: "10000"}
            - {name: ETCD_EXPERIMENTAL_INITIAL_CORRUPT_CHECK, value: "true"}
            {{- if .Values.tls }}
            {{- range $role, $prefix := dict "server" "ETCD" "peer" "ETCD_PEER" }}
            - {name: {{ $prefix }}_CERT_FILE, value: /pawl/tls/{{ $role }}/tls.crt}
            - {name: {{ $prefix }}_KEY_FILE, value: /pawl/tls/{{ $role }}/tls.key}
            - {name: {{ $prefix }}_TRUSTED_CA_FILE, value: /pawl/tls/{{ $role }}/ca.crt}
            - {name: {{ $prefix }}_CLIENT_CERT_AUTH, value: "true"}
            {{- end }}
            {{- end }}
          ports:
            - {name: client, containerPort: 2379}
            - {name: peer, containerPort: 2380}
            - {name: metrics, containerPort: 2381}
            - {name: probe, containerPort: 2382}
          readinessProbe:
            httpGet: {path: /readyz, port: probe}
            periodSeconds: 2
            timeoutSeconds: 9
          {{- if .Values.livenessProbe }}
          # A restart takes etcd down too, so it waits until the agent has surely hung.
          livenessProbe:
            httpGet: {path: /livez, port: probe}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 8
            terminationGracePeriodSeconds: 5
          {{- end }}
          resources: {{ toJson .Values.resources }}
          securityContext: {{ $confined }}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: data, mountPath: /var/lib/etcd}
            - {name: agent, mountPath: /pawl/bin, readOnly: true}
            - {name: settings, mountPath: /pawl/settings}
            {{- range $role, $_ := (.Values.tls).secrets }}
            - {name: {{ $role }}, mountPath: /pawl/tls/{{ $role }}}
            {{- end }}
      volumes:
        - {name: agent, emptyDir: {}}
        - {name: settings, secret: {secretName: {{ .Release.Name }}-agent, defaultMode: 288}}
        {{- range $role, $secret := (.Values.tls).secrets }}
        - {name: {{ $role }}, secret: {secretName: {{ quote $secret }}, defaultMode: 288}}
        {{- end }}
  {{- if .Values.isEphemeral }}
        - {name: data, emptyDir: {medium: Memory, sizeLimit: {{ .Values.size }}}}
  {{- else }}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: {{ .Values.size }}}}
        {{- with .Values.storageClassName }}
        storageClassName: {{ quote . }}
        {{- end }}
  {{- end }}
