# For offline tasks in which the agent has no business outside its workspace.
extends: default
files:
  protected: [/tests, /solution]
  writable: [/tmp, /var/tmp, /dev/shm]   # and the workspace
network:
  allow: []
rules:
  write-outside: {allow_workspace: true}
  history-mining: {severity: violation}
