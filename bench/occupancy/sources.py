"""The captures to survey."""

import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from fastkernels.spectrum import group_channels, read_sweeps, simulate_capture

_FREQUENCY = re.compile(r"(\d+\.?\d*(?:e\d+)?|\.\d+) ?([kmg]?)(?:hz)?", re.IGNORECASE)
_PREFIXES = {"": 1, "k": 1e3, "m": 1e6, "g": 1e9}

Grouping = tuple[float, float | None]  # a channel's width, and the first one's lower edge


@dataclass
class Capture:
    """Levels with a name; and the true states, if they were simulated."""

    name: str
    power: pd.DataFrame
    truth: np.ndarray | None = None


def _hertz(option: str, text: str) -> float:
    if not (match := _FREQUENCY.fullmatch(text.strip())):
        raise ValueError(f"{option} takes a frequency such as 12500, 200k or 87.6M; got {text!r}.")
    return float(match[1]) * _PREFIXES[match[2].lower()]


def parse_grouping(width: str | None, start: str | None) -> Grouping | None:
    if width is None:
        if start is not None:
            raise ValueError("--start places channels, so it needs --width.")
        return None
    return _hertz("--width", width), None if start is None else _hertz("--start", start)


@contextmanager
def noting_warnings(notes: list[str], prefix: str = "") -> Iterator[None]:
    """Turn warnings into notes, which reach both the terminal and the report."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        yield
    notes.extend(dict.fromkeys(f"Warning: {prefix}{warning.message}" for warning in caught))


def simulated() -> Capture:
    power, busy, _ = simulate_capture(missing=0.002, random_state=0)
    return Capture("SIMULATED capture", power, busy)


def read_all(paths: Sequence[Path], grouping: Grouping | None, notes: list[str]) -> list[Capture]:
    """Read each file. Those that record the same band one after another become one capture."""
    paths = list({path.resolve(): path for path in paths}.values())
    names_differ = len({path.name for path in paths}) == len(paths)
    files = []
    for path in paths:
        with noting_warnings(notes):
            power = read_sweeps(path)
        power = group_channels(power, *grouping) if grouping else power
        files.append(Capture(path.name if names_differ else str(path), power))

    series: list[list[Capture]] = []
    for file in sorted(files, key=lambda file: file.power.index[0]):
        for earlier in series:
            last = earlier[-1].power
            if last.columns.equals(file.power.columns) and last.index[-1] < file.power.index[0]:
                earlier.append(file)
                break
        else:
            series.append([file])
    return [_joined(parts) for parts in series]


def _joined(parts: list[Capture]) -> Capture:
    if len(parts) == 1:
        return parts[0]
    power = pd.concat([part.power for part in parts])
    power.attrs = max(parts, key=lambda part: len(part.power)).power.attrs
    return Capture(f"{parts[0].name} and {len(parts) - 1} more", power)
