"""Headless Chromium for the tests of the pages."""

import pytest

from tests.support.browser import chromium
from tests.support.views import invoke


@pytest.fixture(scope="module")
def tab():
    """Playwright keeps an event loop running, which other modules' tests cannot share."""
    with chromium() as browser:
        yield browser.new_context(permissions=["clipboard-read", "clipboard-write"]).new_page()


@pytest.fixture
def show(tab, tmp_path):
    """Opens a report. No test may cause an error, a dialog, a breach of the page's policy, or a request."""
    faults = []

    def on_request(request):
        if not request.is_navigation_request():
            faults.append(request.url)

    listeners = {"pageerror": faults.append, "console": faults.append, "dialog": faults.append, "request": on_request}
    listeners = {name: lambda item, take=take: take(item) for name, take in listeners.items()}
    for name, listener in listeners.items():
        tab.on(name, listener)

    def report(*arguments, status=0, command="report", width=1400):
        tab.goto("about:blank")
        tab.set_viewport_size({"width": width, "height": 800})
        assert invoke(command, *arguments, "--html", tmp_path / "report.html")[0] == status
        tab.goto((tmp_path / "report.html").as_uri())
        tab.faults = faults
        return tab

    yield report
    for name, listener in listeners.items():
        tab.remove_listener(name, listener)
    assert not faults
