"""A review in a real browser, from the report to the cleaned file, with hostile names."""

import os
import shutil
from pathlib import Path

import mne
import numpy as np
import pytest
from selenium import webdriver
from selenium.webdriver.support.wait import WebDriverWait

HOSTILE = {
    "Oz": "</script><img src=x onerror=alert(1)>",
    "Pz": "=1+1\t{{7*7}}'\"",
    "P3": "\u202eevil" + "x" * 200,
}
CLEAN = ("clean", "x.edf", "-o", "'<i>c.edf")

pytestmark = pytest.mark.skipif(not shutil.which("chromedriver"), reason="needs chromedriver on PATH")


@pytest.fixture
def browser(tmp_path):
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    flags = (
        "--headless --disable-gpu --disable-background-networking --disable-component-update --disable-sync"
    )
    for flag in flags.split() + ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0):
        options.add_argument(flag)
    options.add_experimental_option("prefs", {"download.default_directory": str(tmp_path / "downloads")})
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as driver:
        driver.set_window_size(1300, 900)
        yield driver


def test_marks_made_in_the_report_are_applied(run, make_eeg, browser, tmp_path):
    def find(selector):
        return browser.find_element("css selector", selector)

    raw = make_eeg()[0].crop(0, 40, include_tmax=False)
    raw.set_annotations(mne.Annotations(np.arange(2, 38, 3), 0, "<b>cue</b>")).export("x.edf")
    names = ",".join(f"{old}={new.replace('=', '')}" for old, new in HOSTILE.items())
    (blink,) = run(*CLEAN, "--names", names)["removed"]
    other, report = 3 if blink != 3 else 4, (tmp_path / "'<i>c.report.html").as_uri()

    browser.get(report)
    text = find("body").text
    assert HOSTILE["Oz"].replace("=", "") in text and "<b>cue</b> (12)" in text and "\u202e" not in text
    assert [len(browser.find_elements("tag name", tag)) for tag in ("script", "img")] == [1, 16 + 2]
    find(f'.tile input[data-component="{blink}"]').click()
    find(f'.tile a[href="#component-{other}"]').click()
    find(".card:target label").click()
    assert find(f'.tile input[data-component="{other}"]').is_selected()
    assert find("#tally").text == "1 of 16 marked bad, 2 changed."
    find("#save").click()
    saved = Path("downloads", "'<i>c_components.tsv")
    WebDriverWait(browser, 30).until(lambda _: list(Path("downloads").glob("*.tsv")))
    assert "--reviewed" in find("#saved").text
    assert browser.get_log("browser") == []
    next(Path("downloads").glob("*.tsv")).replace(saved.name)  # a browser may respell an odd name
    assert run(*CLEAN, "--reviewed", "--no-report")["removed"] == [other]


def test_the_report_reads_without_scripts_on_a_narrow_screen(run, make_eeg, browser, tmp_path):
    make_eeg()[0].crop(0, 20, include_tmax=False).export("x.edf")
    run(*CLEAN, "--names", f"P3={HOSTILE['P3']}", "--components", 4)
    browser.execute_cdp_cmd("Emulation.setScriptExecutionDisabled", {"value": True})
    screen = {"width": 360, "height": 700, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
    browser.get((tmp_path / "'<i>c.report.html").as_uri())
    text = browser.find_element("tag name", "body").text
    assert "set the status in '<i>c_components.tsv" in text and "removed" in text
    assert not any(part.is_displayed() for part in browser.find_elements("css selector", "input, button"))
    assert browser.execute_cdp_cmd("Page.getLayoutMetrics", {})["cssContentSize"]["width"] <= 360
