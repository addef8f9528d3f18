# The cluster of `make conformance-kind`. With three workers, the members of an etcd are on different nodes.
kind: Cluster
apiVersion: kind.x-k8s.io/v1alpha4
nodes:
  - role: control-plane
  - role: worker
  - role: worker
  - role: worker
