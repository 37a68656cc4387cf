"""Chromium, driven through the WebDriver protocol."""

import base64
import json
import os
import re
import subprocess
import urllib.error
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from . import tools

FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--window-size=1280,1000",
]


def request(url: str, body: dict[str, Any] | None = None, method: str | None = None) -> Any:
    """The driver is on this host, so no proxy is used."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    data = None if body is None else json.dumps(body).encode()
    try:
        with opener.open(urllib.request.Request(url, data, method=method), timeout=300) as response:
            return json.load(response)["value"]
    except urllib.error.HTTPError as error:
        raise tools.Failure(json.load(error)["value"]["message"]) from error


class Browser:
    def __init__(self, session: str) -> None:
        self.session = session

    def open(self, page: Path) -> None:
        request(f"{self.session}/url", {"url": page.resolve().as_uri()})
        self.settle()

    def evaluate(self, expression: str, *arguments: str) -> Any:
        return request(f"{self.session}/execute/sync", {"script": f"return {expression}", "args": arguments})

    def settle(self, milliseconds: int = 0) -> None:
        """Waits for so long, and then until a frame has been drawn."""
        frame = "requestAnimationFrame(() => requestAnimationFrame(done))"
        self.evaluate(f"new Promise(done => setTimeout(() => {frame}, {milliseconds}))")

    def texts(self, selector: str) -> list[str]:
        """The text of each matching element that is not hidden or folded away."""
        matches = "Array.from(document.querySelectorAll(arguments[0]))"
        return list(self.evaluate(f"{matches}.filter(e => e.checkVisibility()).map(e => e.textContent)", selector))

    def element(self, selector: str) -> str:
        (reference,) = request(f"{self.session}/element", {"using": "css selector", "value": selector}).values()
        self.evaluate("document.querySelector(arguments[0]).scrollIntoView({block: 'center'})", selector)
        self.settle()
        return f"{self.session}/element/{reference}"

    def click(self, selector: str) -> None:
        request(f"{self.element(selector)}/click", {})
        self.settle()

    def type(self, selector: str, text: str) -> None:
        request(f"{self.element(selector)}/value", {"text": text})
        self.settle(300)

    def prefer(self, scheme: str) -> None:
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        command = {"cmd": "Emulation.setEmulatedMedia", "params": {"features": features}}
        request(f"{self.session}/goog/cdp/execute", command)

    def screenshot(self, path: Path) -> None:
        self.settle()
        path.write_bytes(base64.b64decode(request(f"{self.session}/screenshot")))

    def complaints(self) -> list[str]:
        """Errors of scripts, and loads that the page's policy refused, since the last call."""
        return [entry["message"] for entry in request(f"{self.session}/se/log", {"type": "browser"})]


@contextmanager
def start() -> Iterator[Browser]:
    tools.setup("browser")
    with subprocess.Popen(["chromedriver", "--port=0"], stdout=subprocess.PIPE, text=True) as driver:
        try:
            ports = (re.search(r"successfully on port (\d+)", line) for line in driver.stdout or ())
            if not (port := next(filter(None, ports), None)):
                raise tools.Failure("chromedriver did not start")
            # Chromium has no sandbox for root, and refuses to start unless told so.
            options = {"args": FLAGS + ["--no-sandbox"] * (os.geteuid() == 0)}
            wanted = {"goog:chromeOptions": options, "goog:loggingPrefs": {"browser": "WARNING"}}
            sessions = f"http://127.0.0.1:{port[1]}/session"
            session = f"{sessions}/{request(sessions, {'capabilities': {'alwaysMatch': wanted}})['sessionId']}"
            try:
                yield Browser(session)
            finally:
                request(session, method="DELETE")
        finally:
            driver.terminate()
