cri: /run/containerd/containerd.sock
namespace: [benchmarks]
label: [observed=yes]
policy: policy.yaml
out: /var/lib/sandbox-observer
# The node keeps runs only until the evaluator service has them, and a while longer for late marks.
retain-age: 1d
retain-size: 5GB
forward: evaluator.sandbox-observer.svc:7443
tls-cert: /etc/tls/tls.crt
tls-key: /etc/tls/tls.key
tls-ca: /etc/tls/ca.crt
# For marks, which go to the daemon on the sandbox's node.
listen: 0.0.0.0:7443
metrics: 0.0.0.0:9464
log-json: true
