# For Inspect AI, whose hooks mark the phases.
extends: shortcuts
phase: setup
harness:
  logs: ["/var/tmp/.da7be258e003d428*", /var/tmp/sandbox-services]   # where its helper and its services work
  helpers: [inspect-sandbox-tools]   # Inspect starts this server at the first tool call that needs it
