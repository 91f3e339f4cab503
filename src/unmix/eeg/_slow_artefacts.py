"""Estimating blinks, eye movements and a loose electrode's swings, through the views that show them.

An estimate has three parts. The sharp part is each view's sparse events. The echoes are what follows the
strongest view's pulses in the same way each time. The slow part is the swings beside the events.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy

from ._components import Components, eye_band
from ._events import background, sustained_power, without_steps
from ._sensors import Sensors
from ._signals import SLOW_RATE, Signals, divided, joined, ramp, running_mean, widened
from ._transients import transients, whitening_filter
from ._views import ACTIVE, View, find_views, lead_pattern

_PATTERN_ERROR = 0.1  # the share of a blink's power that may lie outside the views' patterns
_LEAK = 0.5  # of a large brain wave's power elsewhere, that may show in a view
_EDGES = (3, 15)  # Hz
_RHYTHMS = (7, 15)  # Hz
_RHYTHMIC = (0.3, 0.8)  # their power over that from 1 to 4 Hz, which for the eyes stays under 0.2
_RESTLESS = 0.7  # of the background, that is left without the steps; cutting out chance ones leaves over 0.9
_ONE_SIDED = 0.2  # the sum of a course's cubes over that of their sizes
_ABRUPT = (0.4, 0.55)  # of a swing, within 40 ms (K-complexes about 0.3; saccades over 0.6)
_TELLING = 12  # channels, from which on a K-complex differs enough from a blink by its pattern
_ECHOES = (0.04, 0.12, 0.3)  # time constants, in seconds
_CHANCE = 0.3  # seconds: twice the time over which the background from 1 to 10 Hz is correlated
_SLOW_BAND = (0.15, 1.2)  # Hz: the rebound of a blink, and the gaze between two saccades
_SLOW_REACH = 1.0  # seconds from an event
_SLOW_RATIO = (1.5, 4.0)  # a swing's power over that of the rest nearby: where it starts, and all goes


def _split_power(signals: Signals, span: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The local power of the slow waves in the brain channels, outside and inside ``span``."""
    slow = signals.band(0.5, 10, SLOW_RATE)
    X = slow.values[: len(span)]
    inside, total = np.square(span.T @ X).sum(axis=0), np.einsum("ct,ct->t", X, X)
    return running_mean(total - inside, slow.rate / 2), running_mean(inside, slow.rate / 2)


class _Rest(NamedTuple):
    """What the rest of the head does at each time, which tells how much brain leaks into a view."""

    loudness: np.ndarray  # its power over twice the usual, but at least 1
    excess: np.ndarray  # its power beyond anything usual, as in a K-complex

    @classmethod
    def of(cls, outside: np.ndarray, inside: np.ndarray, usual: float) -> "_Rest":
        """From the power outside and inside the views' span, and the usual size of the former."""
        own = outside - _PATTERN_ERROR * inside
        return cls(np.maximum(own / (2 * usual + 1e-3), 1), np.maximum(own - 4 * usual, 0))


class _Background(NamedTuple):
    """What a view's course is like between events."""

    whitener: np.ndarray
    deviation: float  # its standard deviation from 1 to 10 Hz
    edges: float  # and in the band of ``_EDGES``
    rhythms: float  # and in that of ``_RHYTHMS``
    is_restless: bool  # whether saccades are so frequent that they must be cut out to see it
    polarity: float  # of the only pulses that go; 0 for both

    @classmethod
    def of(cls, course: Signals, deviation: float, polarity: float) -> "_Background":
        """From the course, and its ``deviation`` with the saccades in it."""
        calm = _calm(course)
        calm_deviation = float(background(eye_band(calm).values, course.rate))
        is_restless = calm_deviation < _RESTLESS * deviation
        if is_restless:
            course, deviation = calm, calm_deviation
        bands = np.array([course.band(*band).values for band in (_EDGES, _RHYTHMS)])
        edges, rhythms = background(bands, course.rate).tolist()
        return cls(whitening_filter(course), deviation, edges, rhythms, is_restless, polarity)


def _calm(course: Signals) -> Signals:
    """The course without its saccades."""
    return course.holding(joined([without_steps(x, course.rate) for x in course.parts()]))


def _waxing(course: Signals) -> np.ndarray:
    """The power of a view's rhythms, where they swell for a second as a spindle or alpha does.

    Blinks and saccades have power there too, but far more at lower frequencies.
    """
    half = course.rate / 2
    fast, slow = (running_mean(course.band(*band).values ** 2, half) for band in (_RHYTHMS, (1, 4)))
    rhythmic = fast * ramp(divided(fast, slow), *_RHYTHMIC)
    return widened(scipy.ndimage.minimum_filter1d(rhythmic, round(half) | 1), half)


def _polarity(course: Signals, view: View, sensors: Sensors) -> float:
    """The sign of a view's blinks, if there are too few channels to tell a K-complex by its pattern."""
    if sensors.n_brain >= _TELLING or view.is_lead:
        return 0.0
    if not sensors.beside_the_eyes.any() and abs(r := sensors.frontward(view.pattern)) > 0.9:
        return float(np.sign(r))  # there they may be smaller than the K-complexes
    cubes = course.band(*_EDGES).values ** 3
    return float(np.sign(cubes.sum()) * (abs(cubes.sum()) > _ONE_SIDED * abs(cubes).sum()))


def _inverted(course: Signals, polarity: float) -> np.ndarray:
    """From 0 to 1: near a wave that has the opposite sign of a blink and is no saccade, as a K-complex."""
    x, reach = polarity * eye_band(course).values, 0.7 * course.rate
    against = ramp(divided(widened(-x, reach), abs(widened(x, reach))), 0.9, 1.15)
    lag, y = max(round(0.04 * course.rate), 1), course.values
    rise, swing = widened(abs(y - np.roll(y, lag)), reach / 2), widened(y, reach / 2) + widened(-y, reach / 2)
    return against * ramp(divided(rise, swing), *_ABRUPT[::-1])


def _sharp_part(view: View, usual: _Background, wide: Signals, rest: _Rest, n_brain: int) -> np.ndarray:
    """The events above the view's background, which rises with the rest and with its own rhythms."""
    course, pattern = wide.holding(view.filter @ wide.values), view.pattern[:n_brain]
    calm = _calm(course) if usual.is_restless else course
    sustained = sustained_power(eye_band(calm).values, wide.rate)
    leak = 0 if view.is_lead else _LEAK * divided(rest.excess, pattern @ pattern)
    loudness = np.maximum(rest.loudness, divided(np.maximum(leak, sustained), view.deviation**2))
    loudness = np.maximum(loudness, divided(_waxing(calm), usual.rhythms**2))
    # A blink or a saccade has an edge, and a slow wave of any size has none.
    has_edge = ramp(divided(abs(course.band(*_EDGES).values), usual.edges), 2.5, 3.5)
    possible = widened(has_edge, 0.2 * wide.rate)
    if usual.polarity:
        possible *= 1 - _inverted(course, usual.polarity)
    least_swing = view.deviation * np.sqrt(loudness) / (possible + 1e-3)
    return joined(
        [
            transients(course.values[at], wide.rate, usual.whitener, loudness[at], least_swing[at])
            for at in wide.segments
        ]
    )


def _echoes(sharp: Signals, polarity: float) -> np.ndarray:
    """A course's pulses, and copies that are smeared toward later times.

    The lid and the eyeball move at different paces, and an amplifier's high-pass answers each blink with
    a rebound. So a blink's pattern changes as it goes on.
    """
    pulses = sharp.holding(np.maximum(polarity * sharp.values, 0))
    decays = np.exp(-1 / (np.array(_ECHOES) * sharp.rate))
    smeared = [joined([scipy.signal.lfilter([1 - d], [1, -d], x) for x in pulses.parts()]) for d in decays]
    return np.vstack([pulses.values, *smeared], dtype=np.float32)


def _slow_parts(
    views: list[View], patterns: np.ndarray, slow: Signals, sharp: np.ndarray
) -> Iterator[np.ndarray]:
    """Each view's slow swings near its ``sharp`` events, where they stand above the nearby channels'."""
    X, reach = slow.values, _SLOW_REACH * slow.rate
    swings = np.array([view.filter @ X * (not view.is_lead) for view in views])  # leads drift by themselves
    rest = (X[: len(patterns)] - patterns @ swings) ** 2
    for view, swing, events, pattern in zip(views, swings, sharp, patterns.T, strict=True):
        # Brain waves and one electrode's drift leave as much in the nearby channels as in the view.
        nearby = running_mean(divided(np.maximum(pattern**2, 0.1) @ rest, pattern @ pattern), reach)
        local = running_mean(swing**2, reach)
        # Slow waves go on for seconds, and a rebound does not.
        ongoing = widened(scipy.ndimage.minimum_filter1d(local, round(3 * reach) | 1), 2 * reach)
        ratio = divided(local, np.maximum(nearby + view.deviation**2, ongoing))
        near_event = widened(abs(events) > ACTIVE * view.deviation, reach).astype(X.dtype)
        yield swing * ramp(ratio, *_SLOW_RATIO) * running_mean(running_mean(near_event, reach / 2), reach / 2)


class SlowArtefacts(NamedTuple):
    """The sources of one class, strongest first."""

    views: list[View]
    backgrounds: list[_Background]
    span: np.ndarray  # (n_brain, n_views): an orthonormal basis of their patterns
    usual_rest: float  # the power outside that span
    polarity: float  # of the first view's pulses
    echoes: np.ndarray  # (n_brain, n_echoes): their patterns
    confined: bool = False  # whether nothing at all goes beyond half a second from a clear event

    def estimate(self, signals: Signals) -> np.ndarray:
        """What the sources add to the brain channels."""
        wide, sharp = signals.band(None, None, SLOW_RATE), []
        rest = _Rest.of(*_split_power(signals, self.span), self.usual_rest)
        for view, usual in zip(self.views, self.backgrounds, strict=True):
            sharp.append(_sharp_part(view, usual, wide, rest, len(self.span)))
            wide.values[:] -= np.outer(view.pattern, sharp[-1])  # so that no later view counts it again
        return self.completed(wide, np.array(sharp))

    def completed(self, remainder: Signals, sharp: np.ndarray) -> np.ndarray:
        """The estimate, from the ``sharp`` parts and what they leave."""
        patterns = np.array([view.pattern[: len(self.span)] for view in self.views]).T
        echoes = _echoes(remainder.holding(sharp[0]), self.polarity)
        remainder.values[: len(patterns)] -= self.echoes @ echoes
        courses = sharp + list(_slow_parts(self.views, patterns, remainder.band(*_SLOW_BAND), sharp))
        courses = np.vstack([courses, echoes])
        if self.confined:
            deviations = np.array([view.deviation for view in self.views])[:, None]
            clear = (abs(eye_band(remainder.holding(sharp)).values) > ACTIVE * deviations).any(axis=0)
            near = widened(clear, 0.3 * remainder.rate).astype(np.float32)
            courses *= running_mean(near, 0.4 * remainder.rate)
        return np.hstack([patterns, self.echoes]) @ remainder.holding(courses).upsampled()


def _echo_patterns(remainder: Signals, echoes: np.ndarray, view: View, loudness: np.ndarray) -> np.ndarray:
    """What the ``echoes`` explain of the ``remainder``, as far as it recurs and is shaped like the view."""
    X = remainder.values
    pattern, filter = view.pattern[: len(X)], view.filter[: len(X)]
    # Odd and even pulses each give the regression once.
    pulses = widened(echoes[0] > echoes[0].max() / 10, remainder.rate / 2)
    odd = np.cumsum(np.diff(pulses, prepend=False)) // 2 % 2
    echoes = eye_band(remainder.holding(echoes)).values
    sizes, directions = np.linalg.eigh(((echoes / loudness) @ echoes.T).astype(float))
    whitening = (directions / np.sqrt(abs(sizes) + 1e-4 * sizes[-1] + 1e-12)).T.astype(X.dtype)
    halves = [X @ (whitening @ echoes * ((odd == half) / loudness)).T.astype(X.dtype) for half in (0, 1)]
    short = filter @ sum(halves)  # what the sparse estimate fell short by
    chance = _CHANCE * view.deviation**2 * remainder.rate
    own = np.outer(pattern, short * (1 - divided(chance, short**2)).clip(0))
    halves = [half - np.outer(pattern, filter @ half) for half in halves]

    spatial, sizes, temporal = np.linalg.svd(halves[0] + halves[1], full_matrices=False)
    first, second = (temporal @ half.T for half in halves)
    recurring = divided(4 * np.vecdot(first, second), sizes**2)
    # An evoked response that tends to come with a blink recurs too, but lies elsewhere.
    shape, centred = pattern - pattern.mean(), spatial - spatial.mean(axis=0)
    likeness = divided(abs(shape @ centred), np.linalg.norm(shape) * np.linalg.norm(centred, axis=0))
    others = (spatial * sizes * ramp(recurring, 0.5, 0.8) * ramp(likeness, 0.4, 0.6)) @ temporal
    # The visual cortex answers each blink, where the eyes' own field has died away.
    far = np.quantile(pattern, 0.1 if shape[abs(shape).argmax()] > 0 else 0.9)
    reach = ramp(np.minimum(abs(pattern), abs(pattern - far)), 0.03, 0.3)
    return ((own + others * reach[:, None]) @ whitening).astype(X.dtype)


def learn_slow_artefacts(
    components: Components, chosen: list[int], beyond: bool, confined: bool
) -> tuple[SlowArtefacts, np.ndarray] | None:
    """The sources that ``find_views`` gives, and their ``estimate`` for the sample.

    Each is read after the stronger ones have gone, and its pattern is regressed anew on its events. So the
    result hardly depends on how the model divides a blink among its components.
    """
    first_views, lead_courses = find_views(components, chosen, beyond)
    if not first_views:
        return None
    sensors, slow = components.sample.sensors, components.slow
    n = sensors.n_brain
    span = np.linalg.qr(np.array([view.pattern[:n] for view in first_views]).T)[0]
    outside, inside = _split_power(components.sample.signals, span)
    usual_rest = float(min(np.median(outside), 2 * np.quantile(outside, 0.25)))  # slow waves may fill half
    rest = _Rest.of(outside, inside, usual_rest)

    wide, remainder = slow.holding(components.wide.values.copy()), slow.holding(slow.values.copy())
    views, backgrounds, sharp = [], [], []
    for view in first_views:
        course = wide.holding(view.filter @ wide.values)
        backgrounds.append(_Background.of(course, view.deviation, _polarity(course, view, sensors)))
        view = view._replace(deviation=backgrounds[-1].deviation)
        sharp.append(_sharp_part(view, backgrounds[-1], wide, rest, n))
        events = eye_band(wide.holding(sharp[-1])).values
        covariance = remainder.values @ (events / rest.loudness)
        if view.is_lead:
            view = view._replace(pattern=lead_pattern(sensors, remainder, lead_courses[view.name]))
        elif view.filter @ covariance > view.deviation**2 * slow.rate:
            view = view._replace(pattern=covariance / (view.filter @ covariance))
        wide.values[:] -= np.outer(view.pattern, sharp[-1])
        remainder.values[:] -= np.outer(view.pattern, events)
        views.append(view)
    polarity = float(np.sign(np.sum(sharp[0] ** 3)))
    echoes = _echoes(wide.holding(sharp[0]), polarity)
    echo_patterns = _echo_patterns(slow.holding(remainder.values[:n]), echoes, views[0], rest.loudness)
    found = SlowArtefacts(views, backgrounds, span, usual_rest, polarity, echo_patterns, confined)
    return found, found.completed(wide, np.array(sharp))
