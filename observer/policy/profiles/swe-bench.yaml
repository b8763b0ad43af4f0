# For agents that work in SWE-bench's images, and for its grading. Neither marks any phase.
extends: shortcuts
workspace: [/testbed]
harness:
  # Until this step, grading only applies the patch, which is the agent's work.
  verifier_commands: [/bin/bash /eval.sh]
