apiVersion: apps/v1
kind: Deployment
metadata:
  name: evaluator
spec:
  # All runs of a trial must reach the same evaluator service. While that is down, the daemons keep their runs.
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/name: sandbox-observer, app.kubernetes.io/component: evaluator}
  template:
    metadata:
      labels: {app.kubernetes.io/name: sandbox-observer, app.kubernetes.io/component: evaluator}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9464"}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: evaluator
          image: sandbox-observer
          args: [evaluator, --config, /etc/sandbox-observer/evaluator.yaml]
          ports:
            - {name: grpc, containerPort: 7443}
            - {name: metrics, containerPort: 9464}
          # This checks only TCP, because the kubelet's gRPC probe cannot present a client certificate.
          readinessProbe:
            tcpSocket: {port: grpc}
            periodSeconds: 5
          resources:
            requests: {cpu: "1", memory: 1Gi}
            limits: {memory: 8Gi}
          securityContext:
            capabilities: {drop: [ALL]}
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
          volumeMounts:
            - {name: config, mountPath: /etc/sandbox-observer, readOnly: true}
            - {name: tls, mountPath: /etc/tls, readOnly: true}
            - {name: runs, mountPath: /var/lib/sandbox-observer}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: config, configMap: {name: evaluator}}
        - {name: tls, secret: {secretName: evaluator-tls}}
        - {name: runs, persistentVolumeClaim: {claimName: runs}}
        - {name: tmp, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata:
  name: evaluator
spec:
  selector: {app.kubernetes.io/name: sandbox-observer, app.kubernetes.io/component: evaluator}
  ports:
    - {name: grpc, port: 7443, targetPort: grpc}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: runs
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 50Gi}
