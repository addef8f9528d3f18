apiVersion: v2
name: fleet
description: A small web service, for the fleet benchmark
version: 1.0.0
appVersion: 1.0.0
