apiVersion: v2
name: demo
description: A sharded store without pods, whose growth a ResourceQuota on Services can refuse
version: 1.0.0
appVersion: 1.0.0
