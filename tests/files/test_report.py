"""The report and the figures."""

import json
import os
import re
import shutil
import subprocess
from html import unescape
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile
from matplotlib.figure import Figure

import unmix
from unmix import _curves as curves

HOSTILE = ["<script>alert(1)</script>", '"><img src=x>', "=1+1 $\\frac{$" + "long" * 40]

# The report runs no script itself, so a page beside it measures it, in a frame of each width.
PROBE = """<pre id="result"></pre>
<iframe src="report.html" width="360"></iframe><iframe src="report.html" width="1400"></iframe>
<script>onload = () => result.textContent = JSON.stringify(Array.from(frames, frame => {
  const page = frame.document, all = selector => [...page.querySelectorAll(selector)];
  return {
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    columns: new Set(all(".card").map(card => card.offsetLeft)).size,
    drawn: all(".plot path").every(p => p.getBBox().width > 50) && all("img").every(i => i.naturalWidth),
    names: all("#component-0 .bars span").map(name => name.textContent),
    scripts: all("script").length,
  };
}))</script>"""


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")
def test_in_a_browser(mixture, tmp_path):
    frame = pd.DataFrame(mixture.X, columns=HOSTILE)
    unmix.write_report("report.html", unmix.ICA().fit(frame), frame)
    Path("probe.html").write_text(PROBE)
    flags = (
        "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --dump-dom "
        "--disable-component-update --disable-sync --allow-file-access-from-files --user-data-dir=profile"
    )
    as_root = ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    command = ["chromium", *flags.split(), *as_root, (tmp_path / "probe.html").as_uri()]
    page = subprocess.run(command, capture_output=True, text=True, timeout=60, check=True).stdout
    narrow, wide = json.loads(unescape(re.search('id="result">(.*?)</pre>', page)[1]))
    assert narrow == {"overflow": 0, "columns": 1, "drawn": True, "names": HOSTILE, "scripts": 0}
    assert wide == narrow | {"columns": 3}


def test_cleaning_report_is_whole_and_self_contained(run, make_eeg):
    make_eeg()[0].save("<b>x_raw.fif")
    run("clean", "<b>x_raw.fif", "-o", "c_raw.fif")
    page = Path("c_raw.report.html").read_text()
    assert "<h1>Removed 1 of 16 components from &lt;b&gt;x_raw.fif.</h1>" in page
    assert (
        page.count('class="scalp"') / 2
        == page.count("reliability ")
        == page.count("dipole residual ") - 1
        == 16
    )
    assert all(link.startswith(("data:", "#")) for link in re.findall('(?:src|href)="([^"]*)', page))
    assert "unmix clean '<b>x_raw.fif' -o c_raw.fif" in unescape(page)


def test_report_of_long_sound_is_bounded(run):
    X = unmix.datasets.make_mixture("bbbb", 1_000_000, random_state=0).X
    soundfile.write("x.wav", X / 30, 48000)
    run("separate", "x.wav", "-o", "out")
    assert Path("out/report.html").read_text().count("<audio") == 4
    assert Path("out/report.html").stat().st_size < 7e6


def test_curves_state_their_mathematics():
    rng = np.random.default_rng(0)
    S = np.column_stack([rng.normal(size=50_000), np.sin(2 * np.pi * 10 * np.arange(50_000) / 128)])
    assert curves.traces(S, 100).y.max(axis=0) == pytest.approx(S.max(axis=0))
    frequency, power = curves.spectra(S, 128)
    assert frequency[power[:, 1].argmax()] == 10
    x, density = curves.densities(S)
    assert density[:, 0] == pytest.approx(np.exp(-(x**2) / 2) / np.sqrt(2 * np.pi), abs=0.02)


def test_scalp_map_has_the_nose_up_and_the_right_ear_right(make_eeg):
    make_eeg()[0].save("x_raw.fif")
    recording = unmix.read("x_raw.fif")
    pattern = np.equal(recording.channels, "F8")[:, None] * 1.0
    image = unmix.plot.scalp_map(pattern, 0, recording.positions, ax=Figure().subplots()).get_array()
    row, column = np.unravel_index(image.argmax(), image.shape)
    assert row < 80
    assert column > 150


def test_figures_draw_on_the_given_axes(mixture):
    model, figure = unmix.ICA().fit(mixture.X), Figure()
    S, axes = model.transform(mixture.X), figure.subplots(4)
    drawn = [
        unmix.plot.sources(S, rate=100, names=HOSTILE, ax=axes[0]),
        unmix.plot.spectra(S, ax=axes[1]),
        unmix.plot.densities(S, ax=axes[2]),
        unmix.plot.patterns(model, names=HOSTILE, ax=axes[3]),
    ]
    assert [[line.axes for line in lines] for lines in drawn] == [[ax] * 3 for ax in axes]
    assert drawn[3][1].get_ydata() == pytest.approx(model.mixing_[:, 1])
    figure.savefig("figure.png")


def test_figures_take_names_from_a_frame_and_refuse_what_does_not_fit(mixture):
    frame, ax = pd.DataFrame(mixture.X, columns=["a", "b", "c"]), Figure().subplots()
    unmix.plot.sources(frame, ax=ax)
    assert [label.get_text() for label in ax.get_yticklabels()] == ["a", "b", "c"]
    with pytest.raises(ValueError, match="2 names for 3"):
        unmix.plot.sources(frame, names=["a", "b"], ax=ax)
    with pytest.raises(ValueError, match="there is no 9"):
        unmix.plot.scalp_map(mixture.mixing, 9, np.eye(3, 2), ax=ax)


def test_a_report_gets_every_column_that_its_model_was_fitted_on(mixture):
    frame = pd.DataFrame(mixture.X, columns=["a", "b", "time"])
    unmix.write_report("report.html", unmix.ICA().fit(frame), frame)
    assert "in the 3 channels" in Path("report.html").read_text()
