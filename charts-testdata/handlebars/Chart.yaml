apiVersion: v2
name: handlebars
description: Shows a chart whose templates are Handlebars
version: 1.0.0
appVersion: "2.4"
annotations:
  pawl.dev/engine: handlebars
