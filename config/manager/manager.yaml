apiVersion: v1
kind: Namespace
metadata:
  name: flux-system
  labels:
    pod-security.kubernetes.io/warn: restricted
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: pawl
---
# A chart can hold any object. Tenants are limited by impersonation: see docs/security.md.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: pawl-flux-system # with the namespace, so that each installation has its own
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: cluster-admin
subjects:
  - kind: ServiceAccount
    name: pawl
---
# Artifacts are served without a login, so only this namespace may fetch them.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: pawl
spec:
  podSelector:
    matchLabels:
      app: pawl
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector: {}
      ports:
        - port: 9090
    - ports:
        - port: 8080 # metrics
        - port: 9292 # Receivers and the push hook
---
apiVersion: v1
kind: Service
metadata:
  name: pawl-webhook
spec:
  selector:
    app: pawl
  ports:
    - {name: http, port: 80, targetPort: 9292}
---
# GKE admits a critical pod only to a namespace that has a quota for such pods.
apiVersion: v1
kind: ResourceQuota
metadata:
  name: pawl-critical-pods
spec:
  hard:
    pods: "1000"
  scopeSelector:
    matchExpressions:
      - {scopeName: PriorityClass, operator: In, values: [system-cluster-critical]}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: pawl
spec:
  selector:
    matchLabels:
      app: pawl
  template:
    metadata:
      labels:
        app: pawl
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8080"
    spec:
      serviceAccountName: pawl
      priorityClassName: system-cluster-critical
      nodeSelector:
        kubernetes.io/os: linux
      securityContext:
        runAsNonRoot: true
        runAsUser: 65534
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: manager
          image: localhost/pawl:dev
          args:
            - controller
            - --enable-leader-election
            - --receiver-addr=:9292
            - --storage-path=/tmp/artifacts
            - --storage-adv-addr=$(POD_IP):9090
          env:
            - name: POD_IP
              valueFrom:
                fieldRef:
                  fieldPath: status.podIP
            - name: PAWL_MEMORY_LIMIT
              valueFrom:
                resourceFieldRef:
                  resource: limits.memory
          ports:
            - {name: http-prom, containerPort: 8080}
            - {name: http, containerPort: 9090}
            - {name: http-webhook, containerPort: 9292}
            - {name: healthz, containerPort: 9440}
          livenessProbe:
            httpGet: {path: /healthz, port: healthz}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: healthz}
            periodSeconds: 2
            timeoutSeconds: 5
          resources:
            requests: {cpu: 50m, memory: 64Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: tmp
          emptyDir: {}
