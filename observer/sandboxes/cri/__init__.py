"""Pods, through the Container Runtime Interface of Kubernetes."""
