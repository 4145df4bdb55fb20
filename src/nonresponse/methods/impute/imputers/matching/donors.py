"""The search for donors, on rows sorted by their predictions."""

import numpy as np

from nonresponse.core.compiled import Array, Ints, kernel

DONORS = 5

# A crowded pool grows to this many donors for each hole that shares it.
POOL = 4

# A key is a prediction in steps of this many standard deviations, above 32 bits of position. One plain sort of keys
# is several times faster than an argsort, and predictions that differ only by rounding tie.
_STEP = 2.0**-22
POSITION = 2**32 - 1


def sorted_keys(predictions: Array, rows: Ints) -> Ints:
    keys = _keys(predictions, rows)
    keys.sort()
    return keys


@kernel
def _keys(predictions: Array, rows: Ints) -> Ints:
    keys = np.empty(len(rows), np.int64)
    for i in range(len(rows)):
        steps = min(max(predictions[rows[i]] / _STEP, -2.0e9), 2.0e9)
        keys[i] = (np.int64(np.floor(steps + 0.5)) << 32) + rows[i]
    return keys


@kernel
def by_band(keys: Ints, band: Ints, count: int) -> tuple[Ints, Ints]:
    """The keys band by band, still sorted within each, and where the bands start and end."""
    ends, out = np.zeros(count + 2, np.int64), np.empty(len(keys), np.int64)
    for key in keys:
        ends[band[key & POSITION] + 2] += 1
    for i in range(2, len(ends)):
        ends[i] += ends[i - 1]
    for key in keys:
        own = band[key & POSITION] + 1
        out[ends[own]] = key
        ends[own] += 1
    return out, ends[:-1]


@kernel
def has_cells(donors: Ints) -> bool:
    """Whether a whole pool of donors share some prediction, as they do when the predictors are categories."""
    for i in range(DONORS - 1, len(donors)):  # noqa: SIM110  (numba has no generators)
        if donors[i] >> 32 == donors[i - DONORS + 1] >> 32:
            return True
    return False


def prefer_own_cell(donors: Ints, fitted: Array, wanted: Array) -> None:
    """A hole whose `fitted` prediction is that of a whole pool wants it, and not its drawn one."""
    lowest = _keys(fitted, np.arange(len(fitted))) & ~POSITION
    tied = np.searchsorted(donors, lowest + POSITION) - np.searchsorted(donors, lowest)
    np.copyto(wanted, fitted, where=tied >= DONORS)


@kernel
def cumulative_chances(donors: Ints, values: Array, weight: Array, sigma: float, tilt: float) -> Array:
    """The donors' cumulative chances: their weights, tilted to raise the residual variance by the share `tilt`."""
    mass, total = np.empty(len(donors) + 1), 0.0
    mass[0] = 0.0
    for i in range(len(donors)):
        row = donors[i] & POSITION
        residual = (values[row] - (donors[i] >> 32) * _STEP) / sigma
        own = max(1 + 0.5 * tilt * (min(residual * residual, 9.0) - 1), 0.1)
        total += own * (weight[row] + 1e-9) if len(weight) else own
        mass[i + 1] = total
    return mass


@kernel
def match(
    donors: Ints,
    holes: Ints,
    raw: Array,
    chance: Array,
    mass: Array,
    uniform: Array,
    least: int,
    crowd: int,
    sigma: float,
    out: Array,
    gap: Array,
) -> None:
    """Write each hole's donated value to `out`, and to `gap` its prediction less its donor's where that is far.

    Both lists are sorted keys. A pool holds at least `least` donors, and grows where over `crowd` holes share it. A
    donor is picked from it by `mass`, the cumulative chances, and then from those tied with it by `chance`.
    """
    count, above = len(donors), _positions(donors, holes)
    running, first, last = np.empty(count), np.zeros(count, np.int64), np.zeros(count, np.int64)
    behind = ahead = 0
    for number in range(len(holes)):
        wanted, hole, at = holes[number] >> 32, holes[number] & POSITION, above[number]
        # The holes from `behind` to `ahead` compete for this one's nearest donors.
        while above[behind] < at - DONORS // 2:
            behind += 1
        while ahead < len(holes) and above[ahead] <= at + DONORS // 2:
            ahead += 1
        pool = min(DONORS, count)
        start = _nearest(donors, wanted, at, pool)
        wider = max(POOL * (ahead - behind) if ahead - behind > crowd else 0, least)
        if wider > DONORS and donors[start] >> 32 != donors[start + pool - 1] >> 32:
            pool = min(wider, count)
            start = min(max(at - pool // 2, 0), count - pool)
        goal = mass[start] + uniform[hole] * (mass[start + pool] - mass[start])
        pick = _first_above(mass, goal, start + 1, start + pool) - 1
        level = donors[pick] >> 32
        if (pick > 0 and donors[pick - 1] >> 32 == level) or (pick + 1 < count and donors[pick + 1] >> 32 == level):
            spare = uniform[hole] * 2.0**26  # Its trailing bits are a second uniform.
            pick = _among_ties(donors, chance, pick, spare - int(spare), running, first, last)
            pool = max(pool, last[pick] - first[pick] + 1)
        distance = (wanted - level) * _STEP
        out[hole] = raw[donors[pick] & POSITION]
        gap[hole] = distance if distance**2 > sigma**2 * max(4 / pool, 0.01) + _STEP**2 else 0.0


@kernel
def _positions(donors: Ints, holes: Ints) -> Ints:
    """How many donors have a lower prediction than each hole."""
    above, at = np.empty(len(holes), np.int64), 0
    for number in range(len(holes)):
        while at < len(donors) and donors[at] >> 32 < holes[number] >> 32:
            at += 1
        above[number] = at
    return above


@kernel
def _nearest(donors: Ints, wanted: int, at: int, size: int) -> int:
    """Where the run of the `size` nearest donors starts."""
    left, right = at - 1, at
    for _ in range(size):
        if right == len(donors) or (left >= 0 and wanted - (donors[left] >> 32) < (donors[right] >> 32) - wanted):
            left -= 1
        else:
            right += 1
    return left + 1


@kernel
def _among_ties(donors: Ints, chance: Array, pick: int, uniform: float, running: Array, first: Ints, last: Ints) -> int:
    """One of the donors tied with `pick`, by chance. A run's ends and cumulative chances are stored when first met."""
    if last[pick] == 0:
        level, start, stop, total = donors[pick] >> 32, pick, pick, 0.0
        while start > 0 and donors[start - 1] >> 32 == level:
            start -= 1
        while stop + 1 < len(donors) and donors[stop + 1] >> 32 == level:
            stop += 1
        for i in range(start, stop + 1):
            total += chance[donors[i] & POSITION]
            running[i], first[i], last[i] = total, start, stop
    return _first_above(running, uniform * running[last[pick]], first[pick], last[pick])


@kernel
def _first_above(running: Array, goal: float, low: int, high: int) -> int:
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if running[middle] <= goal else (low, middle)
    return low
