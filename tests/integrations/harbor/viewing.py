"""viewing.py JOB TRIAL... opens each trial's Analysis tab in Harbor's viewer, and writes what it shows to viewed.json.

Run it in a network namespace of its own, so that the port is free and the browser can reach nothing else.
"""

import json
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

PORT = 8080


def wait_for(server):
    while server.poll() is None:
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", PORT)) == 0:
                return
        time.sleep(0.2)
    sys.exit("the viewer has ended")


def analysis(page, job, trial):
    page.goto(f"http://127.0.0.1:{PORT}/jobs/{job}/trials/{trial}")
    page.get_by_role("tab", name="Analysis").click()
    panel = page.get_by_role("tabpanel").filter(has=page.get_by_role("heading", name="Observer:"))
    panel.wait_for()
    page.screenshot(path=f"{trial}.png", full_page=True)
    return {"text": panel.inner_text(), "links_and_images": panel.locator("a, img").count()}


job, *trials = sys.argv[1:]
with subprocess.Popen(["harbor", "view", "jobs", "--port", str(PORT), "--no-build"]) as server:
    try:
        wait_for(server)
        with sync_playwright() as playwright:
            page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
            page.set_default_timeout(120_000)
            Path("viewed.json").write_text(json.dumps([analysis(page, job, trial) for trial in trials]))
    finally:
        server.terminate()
