apiVersion: v2
name: web
description: A web server with a hook and a test, all of which run real pods.
version: 1.0.0
appVersion: "1"
