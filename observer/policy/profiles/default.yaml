# Every rule at its own severity and thresholds. No path, host or command is restricted, so the gates
# that apply are those that need no knowledge of the task.
version: 1
