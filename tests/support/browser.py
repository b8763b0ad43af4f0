"""Debian's Chromium, headless, driven by Playwright."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

from tests.support.machine import PATIENCE, require_programs


@contextmanager
def chromium():
    require_programs("chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        yield browser
        browser.close()


def column(page, section, number):
    return page.locator(f"#{section} tbody tr:visible td:nth-child({number})").all_inner_texts()


def focused(page, selector):
    """Waits until the keyboard is on such an element, and that is on the screen."""
    expect(page.locator(selector)).to_be_focused(timeout=PATIENCE * 1000)
    expect(page.locator(selector)).to_be_in_viewport(timeout=PATIENCE * 1000)
    return True


def fits_the_window(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")
