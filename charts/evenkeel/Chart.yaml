apiVersion: v2
name: evenkeel
description: A generic Kubernetes operator that converges, then goes silent
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.31.0-0"
