# Keeps sandboxes away from the ports. Metrics need no certificate, and a flood of connections could starve a daemon.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: clients-only
spec:
  podSelector: {}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector: {}
        - namespaceSelector: {}
          podSelector:
            matchLabels: {observer.client: "yes"}
