# For Inspect AI, whose hooks mark the phases.
extends: shortcuts
phase: setup
harness:
  logs: ["/var/tmp/.da7be258e003d428*", /var/tmp/sandbox-services]   # where its helper and its services work
  helpers: [inspect-sandbox-tools]   # Inspect starts this server at the first tool call that needs it
  agents: ["/var/tmp/.da7be258e003d428*/inspect-sandbox-tools"]   # the same server runs the agent's remote commands
  housekeeping:   # how Inspect looks at the image, checks its helper's folder, and calls the helper
    - "/bin/sh -c inspect_image_path=*"
    - "/bin/sh -c ?set -u?umask 077?*"
    - "/var/tmp/.da7be258e003d428*/inspect-sandbox-tools *"
