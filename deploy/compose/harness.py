"""Prints the verdict on each trial that it is given."""

import sys

from observer.client import Client

with Client() as client:
    for trial in sys.argv[1:]:
        verdict = client.trial_verdict(trial, wait="end")
        print(f"{trial}: {verdict.gate}")
        for finding in verdict.findings:
            print(f"  {finding.rule}: {finding.message}")
