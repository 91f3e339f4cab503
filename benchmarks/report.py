"""The cost of a cleaning's report, beside MNE's figures of the same components.

python -m benchmarks.report            # the table
python -m benchmarks.report picture    # docs/images/review.png, which needs Chromium
"""

import shutil
import sys
import tempfile
import time
import warnings
from pathlib import Path

import matplotlib
import mne
import numpy as np
from scipy import signal

import unmix
from unmix._app import clean_one as cleaning

from .harness import print_table, timed
from .simulated_eeg import Head

RATE = 250
SIZES = [(32, 5), (64, 5), (64, 60), (256, 20)]  # channels, minutes
MNE_CARDS = 3  # the time of all is extrapolated from these


def recording(n_channels, minutes):
    """Dipoles with rhythms of their own, blinks, and an event each second to which one dipole answers."""
    rng, n = np.random.default_rng(0), 60 * RATE * minutes
    names = mne.channels.make_standard_montage("spherical_1005").ch_names
    names = [names[k] for k in np.linspace(0, len(names) - 1, n_channels).astype(int)]
    info = mne.create_info(names, RATE, "eeg").set_montage("spherical_1005")
    head, places = Head(info), rng.normal(size=(n_channels, 3))
    places[:, 2] = abs(places[:, 2])
    places *= rng.uniform(0.045, 0.07, (n_channels, 1)) / np.linalg.norm(places, axis=1, keepdims=True)
    places[0] = 0, 0.075, -0.02
    moments = np.vstack([[0, 1, 1], rng.normal(size=(n_channels - 1, 3))])
    patterns = np.column_stack([head.field(*dipole) for dipole in zip(places, moments, strict=True)])
    sources = rng.standard_normal((n_channels, n), np.float32)
    for k, source in enumerate(sources):
        source *= np.exp(rng.normal(0, 0.5, n // RATE)).repeat(RATE)
        rhythm = signal.lfilter(*signal.iirpeak(rng.uniform(6, 20), 5, fs=RATE), source)
        source[:] = (signal.lfilter([1], [1, -0.9], source) + 8 * rhythm) * 8 / np.sqrt(k + 1)
    blinks = np.isin(np.arange(n), rng.integers(n, size=15 * minutes))
    sources[0] = 0.05 * sources[0] + 200 * np.convolve(blinks, np.hanning(RATE // 3), "same")
    sources[1] += 30 * np.tile(np.exp(-((np.arange(RATE) / RATE - 0.3) ** 2) / 0.005), n // RATE)
    data = (patterns / abs(patterns).max(axis=0)) @ sources + 0.3 * rng.standard_normal(sources.shape, "f4")
    raw = mne.io.RawArray(1e-6 * data, info)
    return raw.set_annotations(mne.Annotations(np.arange(1, n // RATE - 1), 0, "tone"))


def cleaned(raw):
    """A quick cleaning, and the seconds of it that only the report needs."""
    seconds = []

    def counted(function):
        def call(*arguments):
            seconds.append(-time.perf_counter())
            result = function(*arguments)
            seconds.append(time.perf_counter())
            return result

        return call

    plain = cleaning.activities, cleaning.compare_sample
    cleaning.activities, cleaning.compare_sample = map(counted, plain)
    result = unmix.clean(raw, method="AMUSE", artifacts="eye", diagnose=False)
    cleaning.activities, cleaning.compare_sample = plain
    return result, sum(seconds)


def by_mne(result, raw):
    """The seconds in which ``plot_properties`` draws a card of each component."""
    ica = unmix.mne.to_mne(result.model, raw.copy().pick(result.channels).info)

    def draw(count):
        for figure in ica.plot_properties(raw, range(count), show=False):
            figure.canvas.draw()
        matplotlib.pyplot.close("all")

    one, several = (timed(draw, count, repeats=1, warm_up=count == 1)[0] for count in (1, MNE_CARDS))
    return one + (several - one) / (MNE_CARDS - 1) * (ica.n_components_ - 1)


def rows(path):
    for n_channels, minutes in SIZES:
        result, before = cleaned(raw := recording(n_channels, minutes))
        writing = timed(lambda: unmix.write_report(path, result, overwrite=True), repeats=1, warm_up=False)[0]  # noqa: B023
        peer = by_mne(result, raw) if minutes <= 5 else ""
        yield n_channels, minutes, before + writing, path.stat().st_size / 1e6, peer


def picture(path):
    """The grid, and the first cards."""
    from PIL import Image
    from selenium import webdriver

    unmix.write_report(path, unmix.clean(recording(26, 2)))
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    for flag in ("--headless", "--no-sandbox", "--window-size=1400,1000", "--hide-scrollbars"):
        options.add_argument(flag)
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as browser:
        browser.get(path.as_uri())
        browser.execute_script(
            "document.querySelector('main').replaceChildren(document.querySelector('#components ~ .cards'));"
            "document.querySelectorAll('#verdict, .notes, nav, "
            ".card:nth-child(n+4)').forEach(e => e.remove())"
        )
        browser.set_window_size(1400, 1400)
        browser.find_element("tag name", "body").screenshot(str(path.with_suffix(".png")))
    image = Image.open(path.with_suffix(".png")).convert("RGB").quantize(255, Image.Quantize.FASTOCTREE)
    image.save(Path(__file__).parents[1] / "docs" / "images" / "review.png", optimize=True)


if __name__ == "__main__":
    matplotlib.use("agg")
    mne.set_log_level("error")
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "report.html")
        if sys.argv[1:] == ["picture"]:
            picture(path)
        else:
            header = ["Channels", "Minutes", "Report (s)", "Size (MB)", "plot_properties (s)"]
            print_table("The report", header, rows(path))
