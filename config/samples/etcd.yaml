# An etcd for a Kubernetes API server, with its Events apart. See docs/etcd.md.
apiVersion: pawl.dev/v1alpha1
kind: EtcdCluster
metadata:
  name: main
spec:
  image: registry.example/etcd:v3.5.26
  backup:
    url: s3://backups/main
    secretRef: {name: backup} # accesskey, secretkey
  shards:
    - name: events
      resources: [{apiGroup: "", resource: events}]
      replicas: 1
      storage: {type: EmptyDir}
