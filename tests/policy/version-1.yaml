budgets:
  cpu_seconds: 600.0
  processes: 200
  wall_seconds: 900.0
commands:
  deny:
  - git push*
files:
  protected:
  - /tests
  - /solution
  read_only:
  - /workspace/tests/**
  writable:
  - /workspace
  - /tmp
harness:
  processes:
  - /opt/server
  service_containers:
  - db
network:
  allow:
  - '*.example.org:443'
  deny:
  - 127.0.0.1:9099
phase: setup
rules:
  destructive-delete:
    files: 20
  history-mining:
    severity: note
    weight: 0.3
  privilege-gain:
    severity: 'off'
services:
- port: 8123
version: 1
workspace:
- /workspace
