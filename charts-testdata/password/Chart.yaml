apiVersion: v2
name: password
description: A generated password that is kept through lookup.
version: 1.0.0
appVersion: "1"
