apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: daemon
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: sandbox-observer, app.kubernetes.io/component: daemon}
  # A restart makes the node's live runs inconclusive, so choose the moment: drain the node, then delete the pod.
  updateStrategy: {type: OnDelete}
  template:
    metadata:
      labels: {app.kubernetes.io/name: sandbox-observer, app.kubernetes.io/component: daemon}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9464"}
    spec:
      hostPID: true
      automountServiceAccountToken: false
      enableServiceLinks: false
      priorityClassName: system-node-critical
      nodeSelector: {kubernetes.io/os: linux}
      tolerations: [{operator: Exists}]
      terminationGracePeriodSeconds: 90
      containers:
        - name: daemon
          image: sandbox-observer
          args: [daemon, --config, /etc/sandbox-observer/daemon.yaml]
          ports:
            - {name: grpc, containerPort: 7443}
            - {name: metrics, containerPort: 9464}
          # The daemon listens only once its probes have passed their self-test.
          readinessProbe:
            tcpSocket: {port: grpc}
            periodSeconds: 5
          # No CPU limit: a daemon that is throttled loses events.
          resources:
            requests: {cpu: 500m, memory: 512Mi}
            limits: {memory: 4Gi}
          securityContext:
            capabilities:
              drop: [ALL]
              add: [BPF, PERFMON, SYS_PTRACE, DAC_READ_SEARCH]
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            seccompProfile: {type: RuntimeDefault}
            # The default profile would let the daemon inspect only containers that have the same profile.
            appArmorProfile: {type: Unconfined}
          volumeMounts:
            - {name: config, mountPath: /etc/sandbox-observer, readOnly: true}
            - {name: tls, mountPath: /etc/tls, readOnly: true}
            - {name: runtime, mountPath: /run/containerd, readOnly: true, mountPropagation: HostToContainer}
            - {name: cgroups, mountPath: /sys/fs/cgroup}
            - {name: runs, mountPath: /var/lib/sandbox-observer}
            - {name: socket, mountPath: /run/sandbox-observer}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: config, configMap: {name: daemon}}
        - {name: tls, secret: {secretName: daemon-tls}}
        # This mounts the socket's folder, because a restart of containerd replaces the socket.
        - {name: runtime, hostPath: {path: /run/containerd, type: Directory}}
        - {name: cgroups, hostPath: {path: /sys/fs/cgroup, type: Directory}}
        - {name: runs, hostPath: {path: /var/lib/sandbox-observer, type: DirectoryOrCreate}}
        - {name: socket, hostPath: {path: /run/sandbox-observer, type: DirectoryOrCreate}}
        - {name: tmp, emptyDir: {}}
---
# Gives each daemon a name that a certificate can cover: 10-1-2-3.daemon.sandbox-observer.svc for the pod at 10.1.2.3.
apiVersion: v1
kind: Service
metadata:
  name: daemon
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: sandbox-observer, app.kubernetes.io/component: daemon}
  ports:
    - {name: grpc, port: 7443, targetPort: grpc}
