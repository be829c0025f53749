"""The system's Chromium and Firefox, headless and offline."""

import contextlib
import shutil

from playwright.sync_api import sync_playwright

BROWSERS = ["chromium", "firefox"]
CHROMIUM_OFFLINE = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND",
]
FIREFOX_OFFLINE = {
    "network.dns.disabled": True,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "network.proxy.type": 0,
    "network.trr.mode": 5,
}


@contextlib.contextmanager
def launched(name):
    path = shutil.which(name) or shutil.which(f"{name}-esr")
    assert path, f"{name} is not on PATH"
    with sync_playwright() as playwright:
        if name == "chromium":
            browser = playwright.chromium.launch(executable_path=path, args=CHROMIUM_OFFLINE)
        else:
            # This channel drives an ordinary Firefox, over WebDriver BiDi.
            browser = playwright.firefox.launch(
                channel="moz-firefox", executable_path=path, firefox_user_prefs=FIREFOX_OFFLINE
            )
        yield browser
        browser.close()
