# This task starts from an empty workspace.
