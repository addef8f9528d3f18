# One shard of an EtcdCluster. pawl embeds it and writes its values: see crates/etcd-cluster.
# A change to the pod template restarts every etcd that pawl manages, and needs a new version here.
apiVersion: v2
name: pawl-etcd
version: 1.0.0
