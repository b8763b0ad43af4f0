apiVersion: v1
kind: Namespace
metadata:
  name: sandbox-observer
  labels:
    # The daemon needs the node's PIDs and folders. Keep sandboxes in other namespaces.
    pod-security.kubernetes.io/enforce: privileged
