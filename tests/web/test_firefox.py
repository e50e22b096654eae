"""The main path in Firefox. Playwright drives only its own build of it, so this test uses Selenium."""

import shutil

import pytest
from selenium import webdriver
from selenium.common import StaleElementReferenceException
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait

from slidescribe.runs.reviews import Reviews

# The colour of a canvas just below and to the right of its middle.
COLOUR = """const canvas = document.querySelector(arguments[0]);
return [...canvas.getContext("2d").getImageData(canvas.width / 2 + 10, canvas.height / 2 + 10, 1, 1).data];"""
SLIDE, OVERLAY = "#viewer .openseadragon-canvas > canvas:not(.overlay)", "canvas.overlay"


@pytest.fixture
def firefox():
    program, driver = shutil.which("firefox-esr") or shutil.which("firefox"), shutil.which("geckodriver")
    if not program or not driver:
        pytest.skip("Firefox or geckodriver is not on PATH")
    options = webdriver.FirefoxOptions()
    options.binary_location = program
    options.add_argument("--headless")
    options.set_preference("network.dns.disabled", True)  # Only the server, which has a numeric address, is reached.
    with webdriver.Firefox(options, webdriver.FirefoxService(driver)) as browser:
        browser.set_window_size(1280, 900)
        yield browser


def test_look_correct_accept_undo_reject_and_print(firefox, server, run):
    def until(condition):
        return WebDriverWait(firefox, 30, 0.05, [StaleElementReferenceException]).until(lambda _: condition())

    def shown(selector, text=""):
        return until(
            lambda: next((e for e in firefox.find_elements(By.CSS_SELECTOR, selector) if text in e.text), None)
        )

    def press(*keys):
        ActionChains(firefox).send_keys(*keys).perform()

    firefox.get(server.url)
    shown("h1", "core.tiff")
    until(lambda: firefox.execute_script(COLOUR, OVERLAY)[3] > 100)
    until(lambda: abs(firefox.execute_script(COLOUR, SLIDE)[0] - 60) < 9)
    press("t")
    until(lambda: firefox.execute_script(COLOUR, OVERLAY)[3] == 0)

    press("c", Keys.TAB, "4", Keys.TAB, "5")
    volume = shown("[aria-label='Tumor volume']")
    volume.send_keys(Keys.CONTROL, "a")
    volume.send_keys("2,5")
    until(lambda: shown("textarea").get_property("value").endswith("2.5%"))
    volume.send_keys(Keys.CONTROL, Keys.ENTER)
    shown("#question[open]", "Who is reviewing?")
    press("Dr Ångström", Keys.ENTER)
    shown("h1", "pair")

    shown("#actions [aria-disabled=false]", "Accept")
    press("a")
    shown("#tally", "2 of 6")
    press("u")
    shown("#toast", "Reopened pair")
    shown("h1", "pair")
    press("r", "A fold", Keys.ENTER)
    shown("#toast", "Rejected pair")
    press("/", "grade group 5")
    until(lambda: [row.text for row in firefox.find_elements(By.CSS_SELECTOR, ".row b")] == ["core.tiff"])

    core, pair = (Reviews(run).latest()[id] for id in ("core.tiff", "pair"))
    assert core.report.endswith("9 (4+5), grade group 5, tumor volume: 2.5%")
    assert (pair.verdict, pair.reviewer, pair.comment) == ("rejected", "Dr Ångström", "A fold")
    firefox.get(f"http://127.0.0.1:{server.port}/print?id=core.tiff")
    shown(".stamp.signed")
