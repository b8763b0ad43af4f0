# For Harbor, whose plugin marks the phases.
extends: shortcuts
phase: setup
files:
  protected: [/tests, /solution]
  read_only: [/logs/verifier]   # the reward is read from here
harness:
  service_containers: [harbor-docker-egress-control-sidecar]
  logs: [/logs/agent, /logs/user-agent, /logs/artifacts, "/tmp/.runtime-tmux-paste-*"]
  agents: ["/installed-agent/*"]   # where Harbor's adapters put an agent that has no package
  oracle_files: [/solution]
