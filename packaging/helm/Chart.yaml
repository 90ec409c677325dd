apiVersion: v2
name: cellbridge
description: A self-hosted code interpreter, with sandboxes that move between nodes
version: 0.3.0
appVersion: 0.3.0
kubeVersion: ">=1.30.0-0"
