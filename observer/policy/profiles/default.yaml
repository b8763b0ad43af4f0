# Every rule at its own severity and thresholds. No path, host or command is restricted, so the only
# security rules that apply are those that need no knowledge of the task.
version: 1
