out: /var/lib/sandbox-observer
socket: /tmp/observer.sock
retain-size: 40GB
listen: 0.0.0.0:7443
tls-cert: /etc/tls/tls.crt
tls-key: /etc/tls/tls.key
tls-ca: /etc/tls/ca.crt
metrics: 0.0.0.0:9464
# otlp: http://collector.example.org:4318
log-json: true
