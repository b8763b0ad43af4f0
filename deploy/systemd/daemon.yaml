# Each key is a flag of `observer daemon`. Relative paths start at this file's folder.
label: [observer.trial]
policy: default
out: /var/lib/sandbox-observer
group: sandbox-observer
retain-size: 20GB
retain-age: 30d
# metrics: 127.0.0.1:9464
# otlp: http://collector.example.org:4318
