replicaCount: 1
podAnnotations: {}
image: localhost/busybox:test
ports:
  http: 8080
  metrics: 8081
  grpc: 8082
options:
  level: info
  prefix: /
  cache: "off"
  timeout: 30s
  workers: 4
resources:
  requests:
    cpu: 1m
    memory: 16Mi
