"""The spatial filters through which the eyes are seen: from components, the temples and EOG leads."""

from typing import NamedTuple

import numpy as np

from ._components import Components
from ._events import background, find_events, find_steps, rises
from ._sensors import SIDEWAYS, Sensors
from ._signals import SLOW_RATE, Signals, divided, running_mean, runs, widened

ACTIVE = 4.0
"""From how many standard deviations of its background a view counts as active."""

_RIDGE = 0.02  # of the mean power; from 0.001 to 0.1 all do about as well
_LEAST_STEPS = 8
_LEAST_EVENTS = 5  # for a pattern to be more than the brain at those moments
# What a further view must reach. Components have shown the eyes already, so it is less than they must.
_DOMINANCE, _BALANCE, _VISIBLE = 4.0, 0.3, 1.5


class View(NamedTuple):
    """How one source is seen, and where it goes."""

    filter: np.ndarray  # (n_rows,)
    pattern: np.ndarray  # (n_rows,)
    deviation: float  # of its background, from 1 to 10 Hz
    name: str = ""  # of the channels in which it is seen, if it is no component
    is_lead: bool = False

    def active(self, slow: Signals, least: float = ACTIVE) -> np.ndarray:
        """The samples near its events."""
        return widened(abs(self.filter @ slow.values) > least * self.deviation, slow.rate / 4)


def _brain_covariance(components: Components, views: list[View], n: int) -> np.ndarray:
    """Of the first ``n`` rows, what no filter should pass: rhythms between the events, and large waves."""
    slow = components.slow
    filters = np.array([view.filter for view in views], np.float32)
    patterns = np.array([view.pattern for view in views], np.float32)
    rhythms = components.sample.signals.band(4, 20, SLOW_RATE).values

    def activity(X: np.ndarray) -> np.ndarray:
        courses = filters @ X
        z_scores = divided(abs(courses), background(courses, slow.rate)[:, None])
        return widened(z_scores.max(axis=0), 0.3 * slow.rate)

    resting = (level := activity(slow.values)) <= max(np.quantile(level, 0.3), 3)
    covariance = (rhythms[:n, resting] @ rhythms[:n, resting].T).astype(float)
    covariance += (_RIDGE * covariance.diagonal().mean() + 1e-12) * np.eye(n)
    # Slow waves and discharges are rare among the rhythms, but so large that they must not pass either.
    others = slow.values[:n] - patterns.T[:n] @ (filters @ slow.values)
    loudness = running_mean(np.einsum("ct,ct->t", others, others), slow.rate / 2)
    loud = loudness > 4 * np.quantile(loudness, 0.25)
    waves = np.where(activity(rhythms)[loud] > ACTIVE, others[:, loud], slow.values[:n, loud])
    return covariance + resting.mean() * (waves @ waves.T)


def _beamformed(slow: Signals, covariance: np.ndarray, patterns: list[np.ndarray]) -> list[View]:
    """Views that each pass one of the ``patterns``, none of the others, and least of the ``covariance``.

    That is an LCMV beamformer (Van Veen et al. 1997). A model's own filter spends its freedom on every other
    component, however faint, and lets about a fifth more of the brain through.
    """
    A, filters = np.array(patterns).T[: len(covariance)], np.zeros_like(patterns, np.float32)
    weighted = np.linalg.solve(covariance, A)
    filters[:, : len(A)] = np.linalg.lstsq(A.T @ weighted, weighted.T)[0]
    return list(map(View, filters, patterns, background(filters @ slow.values, slow.rate).tolist()))


def _is_frontal(sensors: Sensors, pattern: np.ndarray) -> bool:
    dominance = sensors.frontal_dominance(pattern[:, None])
    return dominance is not None and dominance[0] > _DOMINANCE


def _saccade_guesses(sensors: Sensors) -> np.ndarray:
    """Filters that may show horizontal saccades: one temple less the other, and each EOG lead."""
    across, front, up = sensors.directions[sensors.placed].T
    rows = np.eye(len(sensors.names), dtype=np.float32)
    temples = across**3 * np.exp(2.5 * (front - up))
    return np.vstack(
        [(temples - temples.mean()) @ rows[sensors.placed], rows[sensors.rows("eog")]], dtype=rows.dtype
    )


def _saccade_pattern(
    components: Components, covariance: np.ndarray, views: list[View], guess: np.ndarray
) -> np.ndarray | None:
    """The pattern of the steps that a ``guess`` at a filter shows, if they are horizontal saccades."""
    sensors, slow, wide = components.sample.sensors, components.slow, components.wide.values
    patterns, first = [view.pattern for view in views], abs(views[0].filter @ slow.values)
    blinks = widened(first > np.quantile(first, 0.99) / 2.5, slow.rate / 4)  # it shows oblique saccades too
    filter = guess - (guess @ patterns[0]) * views[0].filter
    for _ in range(3):
        times = find_steps(course := filter @ wide, slow.rate)
        if len(times := times[~blinks[times]]) < _LEAST_STEPS:
            return None
        pattern = rises(wide, times, slow.rate) @ rises(course, times, slow.rate)
        pattern /= abs(pattern[: sensors.n_brain]).max()
        filter = _beamformed(slow, covariance, [*patterns, pattern])[-1].filter
    opposite = _is_frontal(sensors, pattern) and sensors.balance(pattern) < -_BALANCE / 2
    return pattern if opposite or sensors.sideways(pattern) > SIDEWAYS else None


def _is_vertical(sensors: Sensors, view: View) -> bool:
    return sensors.balance(view.pattern) > _BALANCE and sensors.sideways(view.pattern) < SIDEWAYS


def _with_saccades(components: Components, covariance: np.ndarray, views: list[View]) -> list[View]:
    """The ``views`` with one of horizontal saccades, in place of components that may hold only parts."""
    sensors = components.sample.sensors
    if not (blinks := [view for view in views if _is_vertical(sensors, view)]):
        return views
    tried = (_saccade_pattern(components, covariance, blinks, guess) for guess in _saccade_guesses(sensors))
    if (pattern := next((found for found in tried if found is not None), None)) is None:
        return views
    basis = np.linalg.qr(np.column_stack([pattern, *(view.pattern for view in blinks)]))[0]
    patterns = [
        view.pattern
        for view in views
        if _is_vertical(sensors, view)
        or np.linalg.norm(view.pattern @ basis) < 0.7 * np.linalg.norm(view.pattern)
    ]
    *others, view = _beamformed(components.slow, covariance, [*patterns, pattern])
    if sensors.rows("eog").size:  # the leads show saccades several times larger than a cap does
        with_leads = _brain_covariance(components, [*others, view], len(pattern))
        view = _beamformed(components.slow, with_leads, [*patterns, pattern])[-1]
    brain = pattern[: sensors.n_brain]
    name = f"{sensors.names[brain.argmax()]} minus {sensors.names[brain.argmin()]}"
    return [*others, view._replace(name=name if len(others) == len(views) else "")]


def _with_second_blink(components: Components, covariance: np.ndarray, views: list[View]) -> list[View]:
    """The ``views``, and one of what blinks leave beside the eyes, if that is much."""
    sensors, slow = components.sample.sensors, components.slow
    near, blinks = sensors.placed[sensors.beside_the_eyes], views[0].active(slow)
    X = slow.values[:, blinks]
    X -= np.array([view.pattern for view in views]).T @ (np.array([view.filter for view in views]) @ X)
    course = np.linalg.eigh(X[near] @ X[near].T)[1][:, -1] @ X[near]
    for _ in range(3):
        if not course.any():
            return views
        pattern = X @ course
        pattern /= abs(pattern[: sensors.n_brain]).max()
        *others, view = _beamformed(slow, covariance, [*(other.pattern for other in views), pattern])
        course = view.filter @ X
        course *= abs(course) > 3 * view.deviation
    events = find_events(view.filter @ slow.values, slow.rate, view.deviation)
    if events is None or events.height < _VISIBLE or not _is_frontal(sensors, pattern):
        return views
    with_blinks = np.count_nonzero(blinks[events.times])
    if with_blinks < max(_LEAST_EVENTS, 0.8 * len(events.times)):
        return views
    # Without the leads, a view that has them would see less.
    kept = zip(others, views, strict=True)
    return [
        *(old if old.filter[sensors.n_brain :].any() else new._replace(name=old.name) for new, old in kept),
        view,
    ]


def _completed(components: Components, covariance: np.ndarray, views: list[View]) -> list[View]:
    """The ``views`` of EEG, with two that a model often spreads over many components."""
    sensors = components.sample.sensors
    near = sensors.placed[sensors.beside_the_eyes]
    if sensors.n_brain < 8 or not 0 < len(near) < len(sensors.placed) or sensors.types[near[0]] != "eeg":
        return views
    has_one_blink = sum(sensors.balance(view.pattern) > 0 for view in views) == 1
    sees_both_eyes = {-1, 1} <= {*np.sign(sensors.directions[near, 0])}
    views = _with_saccades(components, covariance, views)
    return _with_second_blink(components, covariance, views) if has_one_blink and sees_both_eyes else views


def _lead_view(components: Components, lead: int, known: np.ndarray) -> tuple[View, np.ndarray] | None:
    """What an EOG lead shows outside the ``known`` events, such as saccades that the cap hardly sees.

    The lead picks up the brain too. That part is predicted from the brain channels while the eyes rest.
    Returns the view, and its course during its own events.
    """
    slow, sensors = components.slow, components.sample.sensors
    X, n = slow.values, sensors.n_brain
    itself = np.eye(len(X), dtype=X.dtype)[lead]
    view = View(itself, np.zeros(len(X)), float(background(X[lead], slow.rate)), sensors.names[lead], True)
    moving = known
    for _ in range(3):
        # Saccades that were left among the resting samples would be predicted, and so hidden.
        moving = moving | view.active(slow, 3)
        if np.count_nonzero(~moving) < 10 * n:
            return None
        quiet = X[:, ~moving]
        covariance = (quiet @ quiet.T).astype(float)
        ridge = (1e-3 * covariance.diagonal().mean() + 1e-12) * np.eye(n)
        view.filter[:n] = -np.linalg.solve(covariance[:n, :n] + ridge, covariance[:n, lead])
        view = view._replace(deviation=float(background(view.filter @ X, slow.rate)))
    course = view.filter @ X
    course *= ~known & (abs(course) > ACTIVE * view.deviation)
    if len(runs(widened(course != 0, slow.rate / 4))) < _LEAST_EVENTS:
        return None
    pattern = lead_pattern(sensors, slow, course)
    sizes = abs(pattern) * components.sample.units.scale
    if sizes[sensors.rows("eeg")].max(initial=0) > sizes[lead]:  # larger on the scalp, so it is the brain's
        return None
    return view._replace(pattern=pattern), course


def lead_pattern(sensors: Sensors, slow: Signals, course: np.ndarray) -> np.ndarray:
    """The regression of the rows on a lead's events, less what differs from event to event by chance."""
    events = runs(widened(course != 0, slow.rate / 4))
    covariances = np.array([slow.values[:, at] @ course[at] for at in events])
    powers = np.array([course[at] @ course[at] for at in events])
    if (eeg := sensors.rows("eeg")).size >= 8:
        # A step of the reference shows in the lead too. An eye movement hardly reaches the back of the head.
        back = eeg[sensors.directions[eeg, 1] < -0.3]
        far = back if back.size > 1 else eeg
        covariances[:, eeg] -= np.median(covariances[:, far], axis=1, keepdims=True)
    pattern = covariances.sum(axis=0) / powers.sum()
    variance = np.square(covariances - np.outer(powers, pattern)).sum(axis=0) / powers.sum() ** 2
    return pattern * (1 - divided(variance, pattern**2)).clip(0)


def find_views(
    components: Components, chosen: list[int], beyond: bool
) -> tuple[list[View], dict[str, np.ndarray]]:
    """The views of the ``chosen`` components, strongest first; and the courses of those that are leads.

    With ``beyond``, eye movements that these components do not show get views too.
    """
    slow, courses = components.slow, components.slow_courses
    views = [
        View(components.filters[k], components.patterns[:, k], float(background(courses[k], slow.rate)))
        for k in sorted(chosen, key=lambda k: -courses[k] @ courses[k])
    ]
    if views:  # saccades without a single blink are rare, and a rolling eye in sleep is no step
        covariance = _brain_covariance(components, views, components.sample.sensors.n_brain)
        views = _beamformed(slow, covariance, [view.pattern for view in views])
        views = _completed(components, covariance, views) if beyond else views
    known, lead_courses = np.zeros(courses.shape[1], bool), {}
    for lead in components.sample.sensors.rows("eog") if beyond else ():
        for view in views:
            known |= view.active(slow)
        if found := _lead_view(components, lead, known):
            views.append(found[0])
            lead_courses[found[0].name] = found[1]
    return views, lead_courses
