"""Reads what each harness says of its trials. None of these modules needs the harness to be installed."""
