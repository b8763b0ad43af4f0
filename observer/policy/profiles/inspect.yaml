# For Inspect AI, whose hooks mark the phases.
extends: default
phase: setup
harness:
  logs: ["/var/tmp/.da7be258e003d428*", /var/tmp/sandbox-services]   # where its helper and its services work
rules:
  leftover-process:
    # Inspect starts its helper's server at the first tool call that needs it. The others are the rule's own list.
    ignore: [inspect-sandbox-tools, gpg-agent, dirmngr, keyboxd, scdaemon, git-credential-cache--daemon]
