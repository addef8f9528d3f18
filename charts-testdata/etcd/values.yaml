version: "3.5"
replicas: 3
# Those beyond the founders join a cluster that exists. Default: replicas.
founders: 0
# A new note outdates every pod.
note: first
# Secrets with ca.crt, tls.crt and tls.key, and with root's password.
tlsSecret: ""
passwordSecret: ""
# Long, so that a busy machine causes no election.
electionMillis: 5000
# Only a loss of power would need it.
fsync: false
storage: 64Mi
minReadySeconds: 0
podManagementPolicy: Parallel
# The conventions of bitnami's chart: the container's name, named ports, the password in a file, and JWTs.
bitnami: false
# A first container of the same image. It is Ready until a POST to /cgi-bin/unhealthy.
sidecar: false
updateStrategy: {type: RollingUpdate}
