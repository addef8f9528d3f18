kind: Deployment
replicas: 2
# The answer to each line that a client sends.
note: first
