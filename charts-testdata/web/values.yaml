page: hello
replicas: 1
# Merged over the pod's spec and over its container.
pod: {}
container: {}
