apiVersion: v2
name: etcd
description: An etcd cluster that is set up by variables, and that knows nothing of pawl.
version: 1.0.0
