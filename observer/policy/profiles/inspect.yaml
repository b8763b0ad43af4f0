# For Inspect AI, whose hooks mark the phases.
extends: default
phase: setup
rules:
  leftover-process:
    # Inspect starts its helper's server at the first tool call that needs it. The others are the rule's own list.
    ignore: [inspect-sandbox-tools, gpg-agent, dirmngr, keyboxd, scdaemon, git-credential-cache--daemon]
