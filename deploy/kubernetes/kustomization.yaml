# docs/fleet.md says how to make the image and the two Secrets that these need.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: sandbox-observer
resources: [namespace.yaml, network-policy.yaml, daemon.yaml, evaluator.yaml]
images:
  - {name: sandbox-observer, newName: registry.example.org/sandbox-observer, newTag: 0.1.0}
# Each ConfigMap's name holds a hash of its files, so a change restarts the evaluator service. A daemon picks up the
# change when its pod is deleted.
configMapGenerator:
  - name: daemon
    files: [config/daemon.yaml, config/policy.yaml]
  - name: evaluator
    files: [config/evaluator.yaml]
