import json


def stored_verdict(folder):
    return json.loads((folder / "verdict.json").read_text())
