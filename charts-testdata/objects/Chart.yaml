apiVersion: v2
name: objects
description: Whatever objects and hooks the values ask for. It needs no node.
version: 1.0.0
appVersion: "1"
