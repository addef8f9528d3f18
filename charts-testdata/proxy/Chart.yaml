apiVersion: v2
name: proxy
description: A server of long-lived connections, which a request or SIGTERM makes unhealthy.
version: 1.0.0
