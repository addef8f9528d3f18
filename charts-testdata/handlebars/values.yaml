greeting: <hello> & welcome
maxBytes: 1000000
settings:
  color: blue
  size: large
ports:
  - name: http
    port: 80
  - name: metrics
    port: 9090
service:
  enabled: true
