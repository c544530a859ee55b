"""A year of healthy traffic from a fleet, with all the changes of a living stream that no detector assumes.

Volume has a daily and a weekly cycle, summer time, growth, a slow season, half-empty holidays, noise that lasts for
hours, and bursts. Devices differ in pace, and some are replaced. Meters grow, temperatures follow the seasons, prices
creep up, mixes differ by night, two app versions are rolled out, and stray errors and delays come in clusters.
"""

import numpy as np
import pyarrow as pa
from scipy.signal import lfilter

from dqwatch.models.stream.clock import DAY, HOUR

START = 1_735_689_600  # 2025-01-01
DAYS, KEYS, FIELDS, A_DAY = 365, 1000, 200, 2400
_STEP = 600  # seconds
_WORDS = np.array(["amber", "birch", "cobalt", "dune", "ember"])
_HOLIDAYS = (108, 120, 148, 275, 358, 359)


def _wandering(rng, steps, memory, spread):
    return np.exp(lfilter([np.sqrt(1 - memory**2) * spread], [1, -memory], rng.standard_normal(steps)))


def _times(rng):
    seconds = np.arange(0, DAYS * DAY, _STEP)
    day = seconds // DAY
    hour = (seconds / HOUR + ((day > 88) & (day < 298))) % 24
    rate = 0.15 + np.exp(-(((hour - 11) / 3) ** 2)) + 1.3 * np.exp(-(((hour - 19) / 2.5) ** 2))
    rate *= np.array([1, 1, 1.15, 0.6, 0.45, 0.95, 1])[day.astype(int) % 7]
    rate *= A_DAY * _STEP / DAY / rate.mean() * 1.8 ** (day / DAYS) * (1 - 0.4 * np.exp(-(((day - 215) / 20) ** 2)))
    rate *= np.where(np.isin(day, _HOLIDAYS), 0.65, 1) * _wandering(rng, len(rate), 0.9, 0.15)
    for start in rng.integers(len(rate), size=100):
        rate[start : start + rng.integers(1, 7)] *= 1 + rng.pareto(2) * 2
    times = seconds.repeat(rng.poisson(rate))
    return START + np.sort(times + rng.uniform(0, _STEP, len(times)))


class Traffic:
    def __init__(self, seed=0):
        self.rng = rng = np.random.default_rng(seed)
        self.arrivals = _times(rng)
        self.pace = rng.lognormal(0, 0.5, KEYS)
        self.replaced_at = START + rng.uniform(0, 20 * DAYS * DAY, KEYS)
        self.meters = rng.uniform(0, 5000, 2 * KEYS).round(2)
        self.warmth = rng.normal(0, 2, KEYS)
        self.trouble = _wandering(rng, DAYS * 24 + 1, 0.8, 0.6)

    def days(self, first, end):
        """To be asked for in order."""
        rng = self.rng
        start, stop = np.searchsorted(self.arrivals, START + DAY * np.array([first, end]))
        arrivals, rows = self.arrivals[start:stop], stop - start
        day = (arrivals - START) / DAY
        night = 0.5 + 0.5 * np.cos(2 * np.pi * (day - 3 / 24))
        trouble = self.trouble[(day * 24).astype(int)]
        delays = np.where(rng.random(rows) < 0.003 * trouble, 600 * rng.pareto(1.5, rows), rng.exponential(3, rows))
        place = rng.choice(KEYS, rows, p=self.pace / self.pace.sum())
        device = place + KEYS * (arrivals > self.replaced_at[place])
        release, since = np.divmod(np.maximum(day - 200, 20), 75)
        version = release - (rng.random(rows) > np.clip(since / 14, 0, 1))
        columns = {
            "event_id": np.char.add("e", (10**8 + np.arange(start, stop)).astype(str)),
            "time": (arrivals - np.minimum(delays, DAY)).astype("M8[s]").astype(str),
            "device": np.char.add("d", (1000 + device).astype(str)),
            "meter": self._read_meters(device),
            "celsius": (12 - 8 * np.cos(2 * np.pi * day / DAYS) + self.warmth[place] + rng.normal(0, 2, rows)).round(1),
            "app": np.char.add("release-", np.array([*"cfkmqw"])[version.astype(int)]),
            "channel": np.where(rng.random(rows) < 0.1 + 0.8 * night, "robot", "person"),
        }
        for at in range(FIELDS - len(columns)):
            columns[f"field{at}"] = self._filler(at, day, night, rng.random(rows) < 2e-5 * trouble)
        return pa.table(columns)

    def _read_meters(self, devices):
        readings = np.empty(len(devices))
        for at, (device, used) in enumerate(zip(devices.tolist(), self.rng.gamma(3, 2, len(devices)).tolist())):
            readings[at] = self.meters[device] = round(self.meters[device] + used, 2)
        return readings

    def _filler(self, at, day, night, lost):
        rng, rows = self.rng, len(day)
        if at % 4 == 0:
            tilt = (rng.random(rows) < night * (at % 5) / 6) * rng.integers(3, size=rows)
            return pa.array(_WORDS[np.maximum(rng.choice(5, rows, p=[0.5, 0.2, 0.15, 0.1, 0.05]), tilt)], mask=lost)
        if at % 4 == 1:
            return pa.array((rng.lognormal(3, 0.6, rows) * (1 + day / DAYS * (at % 7) / 30)).round(2), mask=lost)
        if at % 4 == 2:
            return pa.array(rng.poisson(3 + at % 9 * night), mask=lost)
        return pa.array(rng.normal(50, 10, rows).round(1), mask=rng.random(rows) < 0.05 + at % 3 * 0.12 * night)
