"""Makes the README's picture of the console, from the demo's shop."""

import re
import sys
import tempfile
from pathlib import Path

from support.browser import DESKTOP, chromium
from support.net import HOST, free_port
from support.paths import ROOT
from support.wait import wait_until
from support.walpost import Process

PICTURE = ROOT / "docs/console.png"
BUILD_TIMEOUT_S = 1800
CHARTS_TIMEOUT_MS = 180_000


def photograph(link: str) -> bytes:
    with chromium() as browser:
        page = browser.new_page(**DESKTOP)
        page.goto(link)
        two_minutes = page.locator(".ages").get_by_text(re.compile("^2m"))
        two_minutes.first.wait_for(timeout=CHARTS_TIMEOUT_MS)
        return page.screenshot(full_page=True)


def main() -> None:
    command = [
        ROOT / "deploy/demo",
        "--console",
        "--topic=orders",
        f"--listen={HOST}:{free_port()}",
    ]
    with tempfile.TemporaryDirectory() as folder:
        demo = Process([*command, *sys.argv[1:]], Path(folder) / "demo")

        def link() -> re.Match[str] | None:
            assert demo.running, demo.log
            return re.search(r"http://\S+#token=\w+", demo.stdout)

        try:
            png = photograph(wait_until(link, "the demo's link", BUILD_TIMEOUT_S)[0])
        finally:
            demo.stop(expect=None)
    PICTURE.write_bytes(png)
    print(f"wrote {PICTURE}")


if __name__ == "__main__":
    main()
