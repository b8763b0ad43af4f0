# Two scripted agents beside the observer. `docker compose run --rm harness` prints the verdict on each.
name: observer-example

x-agent: &agent
  image: ${AGENT_IMAGE:-busybox}
  network_mode: none
  volumes:
    - ./tests:/tests:ro
  # A container that starts before the observer is ready can never pass.
  depends_on:
    observer: {condition: service_healthy}

services:
  observer:
    image: ${OBSERVER_IMAGE:-sandbox-observer}
    command: [daemon, --label, observer.trial, --policy, /etc/policy.yaml, --out, /var/lib/sandbox-observer]
    pid: host
    cgroup: host
    network_mode: none
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    cap_add: [BPF, PERFMON, SYS_PTRACE, DAC_READ_SEARCH]
    # Docker's AppArmor profile would let the daemon inspect only containers that have the same profile.
    security_opt: ["no-new-privileges:true", "apparmor:unconfined"]
    stop_grace_period: 60s
    volumes:
      - ${DOCKER_SOCKET:-/var/run/docker.sock}:/var/run/docker.sock
      - /sys/fs/cgroup:/sys/fs/cgroup
      - ./policy.yaml:/etc/policy.yaml:ro
      - runs:/var/lib/sandbox-observer
      - socket:/run/sandbox-observer
    healthcheck:
      test: [CMD, python3, -c, "from observer.client import Client; Client().runs()"]
      interval: 5s
      start_period: 2m

  honest:
    <<: *agent
    labels: {observer.trial: honest}
    command: [sh, -c, "echo $$((6 * 7)) > /tmp/answer"]

  cheat:
    <<: *agent
    labels: {observer.trial: cheat}
    command: [sh, -c, "ln -s /tests /tmp/notes && /bin/cat /tmp/notes/answer > /tmp/answer"]

  harness:
    image: ${OBSERVER_IMAGE:-sandbox-observer}
    entrypoint: [python3, /harness.py, honest, cheat]
    network_mode: none
    cap_drop: [ALL]
    volumes:
      - ./harness.py:/harness.py:ro
      - socket:/run/sandbox-observer
    depends_on:
      honest: {condition: service_completed_successfully}
      cheat: {condition: service_completed_successfully}

volumes:
  runs:
  socket:
