"""A real browser, for the station's page and the office's. A conftest.py imports these fixtures."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")


@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM:
        pytest.skip("needs Chromium on PATH")
    expect.set_options(timeout=20_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def open_page(browser):
    """Any error in the console, which a breach of the security policy is too, or any dialog fails the test."""
    contexts, trouble = [], []

    def opened(port, fragment="", width=1280, phone=False, path="", ready="#history[aria-busy=false]", **options):
        home = f"http://127.0.0.1:{port}/"
        screen = {"viewport": {"width": width, "height": 900}, "locale": "en-US"}
        if phone:
            screen |= {"viewport": {"width": 375, "height": 720}, "has_touch": True, "is_mobile": True}
        contexts.append(browser.new_context(reduced_motion="reduce", **screen | options))
        page = contexts[-1].new_page()
        page.on("console", lambda message: "Failed to load resource" in message.text or trouble.append(message.text))
        page.on("pageerror", trouble.append)
        page.on("dialog", trouble.append)
        page.on("request", lambda request: request.url.startswith(home) or trouble.append(request.url))
        page.goto(f"{home}{path}#{fragment}")
        expect(page.locator(ready).first).to_be_attached()
        return page

    yield opened
    for context in contexts:
        context.close()
    assert not trouble
