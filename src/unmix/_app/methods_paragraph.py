"""The paragraph for a methods section. It says only what the record of the run says."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from .._utils.wording import counted, enumerated
from .provenance import chosen_parameters

_CLASSES = {
    "eye": "ocular",
    "heart": "cardiac",
    "muscle": "muscular",
    "line": "line-noise",
    "electrode": "electrode",
}
_METHODS = {"ICA": "independent component analysis", "GroupICA": "spatial independent component analysis"}


def _fit(record: Mapping[str, Any], model: Any) -> Iterator[str]:
    settings, method = record["settings"], record["method"]
    chosen = [
        f"{name}={value}"
        for name, value in chosen_parameters(record, model).items()
        if name != "n_components" and not isinstance(value, dict)
    ]
    how = f"unmix {record['version']}, {method} with {', '.join(chosen) or 'default settings'}"
    what = f"data ({counted(len(settings['channels']), 'channel')})" if "channels" in settings else "volumes"
    yield (
        f"The {what} were decomposed into {counted(record['n_components'], 'component')} by "
        f"{_METHODS.get(method, 'blind source separation')} ({how})."
    )
    if method == "GroupICA":
        steps = {"smoothing_fwhm": "smoothed ({:g} mm FWHM)", "highpass": "high-pass filtered ({:g} Hz)"}
        if None in settings["repetition_times"]:
            steps["highpass"] = "detrended"
        done = [step.format(value) for name, step in steps.items() if (value := record["parameters"][name])]
        yield f"For the decomposition, they were {enumerated(['masked', *done])}."
    if highpass := settings.get("highpass"):
        yield (
            f"The decomposition was fitted on a copy high-pass filtered at {highpass:g} Hz, and applied to "
            "the unfiltered data."
        )


def _choice(settings: Mapping[str, Any]) -> Iterator[str]:
    if classes := settings.get("artifacts"):
        kinds = enumerated([_CLASSES[kind] for kind in classes])
        yield f"Components were screened automatically for {kinds} artefacts."
    if settings.get("reviewed") is not None:
        yield "The choice of components was then reviewed manually."
    elif settings.get("remove") or settings.get("keep"):
        yield f"{'Some components' if classes else 'The components to remove'} were chosen manually."


def _components(components: list[dict[str, Any]]) -> Iterator[str]:
    ways = {
        "targeted": (
            "For {}, only the estimated time course of the artefact was subtracted, and the rest was kept."
        ),
        "whole": "The whole time course of {} was subtracted.",
        "regressed": "The whole time course of {} was regressed out.",
    }
    for way, sentence in ways.items():
        kinds = Counter(
            _CLASSES.get(item["class"], "other") for item in components if item["subtracted"] == way
        )
        shares = ", ".join(kinds if len(kinds) == 1 else (f"{count} {kind}" for kind, count in kinds.items()))
        if kinds:
            which = "" if kinds.keys() == {"other"} else f" ({shares})"
            yield sentence.format(counted(kinds.total(), "component") + which)
    if not components:
        yield "No component was removed."


def _from_channels(found: Mapping[str, Any]) -> Iterator[str]:
    frequencies = [f"{frequency:.0f}" for frequency in found.get("line", {}).get("frequencies", [])]
    words = {
        "eye": "eye movements that no component held",
        "heart": "activity locked to the heartbeat",
        "muscle": "bursts of muscle activity",
        "line": f"line noise ({', '.join(frequencies)} Hz)",
        "electrode": "transient electrode faults",
    }
    if taken := [what for kind, what in words.items() if kind in found]:
        yield f"The channels were corrected for {enumerated(taken)}."


def _bad_channels(removed: Mapping[str, Any], settings: Mapping[str, Any]) -> Iterator[str]:
    marked = [column["name"] for column in settings.get("set_aside", []) if column["role"] == "bad"]
    if bad := [*marked, *removed.get("bad_channels", [])]:
        yield f"The decomposition excluded {counted(len(bad), 'bad channel')} ({enumerated(bad, 20)})."
    if rebuilt := removed.get("interpolated"):
        yield f"Bad channels ({enumerated(rebuilt, 20)}) were interpolated from the cleaned ones."


def methods_paragraph(record: Mapping[str, Any], model: Any) -> str:
    """What was done, in the words of a paper, given the ``record`` of the run that used ``model``."""
    sentences = list(_fit(record, model))
    if (removed := record["removed"]) is not None:
        if runs := removed.get("fit_shared_by"):
            sentences.append(f"One decomposition was fitted on the {len(runs)} runs of the session together.")
        sentences += [
            *_choice(record["settings"]),
            *_components(removed["components"]),
            *_from_channels(removed.get("from_channels", {})),
            *_bad_channels(removed, record["settings"]),
        ]
    return " ".join(sentences)
