apiVersion: v2
name: crds
description: A CRD in the crds folder, and an object of its kind.
version: 1.0.0
appVersion: "1"
