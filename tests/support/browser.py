"""The system's Chromium, driven by Playwright."""

import shutil
from collections.abc import Iterator
from contextlib import closing, contextmanager

from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import Browser, Page, sync_playwright

DESKTOP = {"viewport": {"width": 1280, "height": 800}}
PHONE = {"viewport": {"width": 375, "height": 740}, "is_mobile": True, "has_touch": True}
# Otherwise Chromium keeps calling its maker's servers.
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]


@contextmanager
def chromium() -> Iterator[Browser]:
    program = shutil.which("chromium")
    assert program, "chromium is not on PATH; `deploy/install-packages test` installs it"
    with sync_playwright() as playwright:
        flags = [*QUIET, "--disable-gpu", "--disable-quic"]
        with closing(playwright.chromium.launch(executable_path=program, args=flags)) as browser:
            yield browser


def check_accessible(page: Page) -> None:
    """Fails on any finding of axe, and on a page that is wider than its window."""
    results = Axe().run(page)
    assert results.violations_count == 0, f"{page.url}\n{results.generate_report()}"
    width = page.evaluate("document.documentElement.scrollWidth")
    assert width <= page.viewport_size["width"], page.url
