# The cluster of `make conformance-kind`. With a worker, pawl reaches pods on another node than the API server's.
kind: Cluster
apiVersion: kind.x-k8s.io/v1alpha4
nodes:
  - role: control-plane
  - role: worker
