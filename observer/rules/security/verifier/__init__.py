"""The parts of the rule `verifier-tamper`."""
