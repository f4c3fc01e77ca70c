"""Reads logs of a controller: an .npz file, or a Minari dataset's folder in a zip file."""

from __future__ import annotations

import json
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np

from eligo_bridge.archive import DAMAGE, unpack
from eligo_bridge.faults import Fault, require
from eligo_bridge.lessons import FIRST, Array, Lessons, refuse_rows

MAX_BYTES = 1 << 30  # Of the arrays unpacked, and of the rows as eligo keeps them.
TOO_LARGE = "it is over the limit of 1 GiB in memory; keep a part of its episodes"
ENDINGS = ("terminations", "truncations", "terminals", "timeouts", "dones")
MASKS = ("action_masks", "action_mask", "observations.action_mask")


class Demonstrations(Lessons):
    def __init__(self, task: dict[str, Any], history: int, memory: int, path: str) -> None:
        super().__init__(task, history, memory)
        self.arrays = read(Path(path))
        self.rows = len(self._find("actions", self.acted[0]))
        if self.rows == 0:
            raise Fault("it has no steps")
        if (
            4 * self.rows * (self.frames * self.frame_width + sum(self.sizes) + len(self.low))
            > MAX_BYTES
        ):
            raise Fault(TOO_LARGE)

    def _find(self, root: str, array: Array | None = None) -> Any:
        name = name_of(root, array)
        if name not in self.arrays:
            raise Fault(f"it has no array {name!r}, only {', '.join(map(repr, self.arrays))[:500]}")
        return np.atleast_1d(self.arrays[name])

    def _by_step(self, root: str, array: Array | None = None, ends: Any = None) -> Any:
        """With the `ends` of episodes, it may have a last value with no action, or one for each."""
        values = self._find(root, array)
        spare = len(values) - self.rows
        if ends is not None and spare > 1 and spare == ends.sum():
            return values[np.arange(self.rows) + np.cumsum(ends) - ends]
        if spare == 0 or (spare == 1 and ends is not None):
            return values[: self.rows]
        raise Fault(
            f"{name_of(root, array)!r} has {len(values):,} rows, for {self.rows:,} actions; the"
            " arrays need a row for each step, with the episodes one after another"
        )

    def fill(self, seed: int) -> None:
        self.map_memory()
        ends = np.zeros(self.rows, bool)
        for name in self.arrays.keys() & ENDINGS:
            ends |= self._by_step(name).reshape(self.rows, -1).any(1)
        if self.frames > 1 and self.arrays.keys().isdisjoint(ENDINGS):
            raise Fault("env.history needs to know where its episodes end; add 'terminations'")
        ends[-1] = True
        self.moments[np.roll(ends, 1)] = FIRST
        for array, columns in self.frame_columns():
            array.flatten(
                self._by_step("observations", array, ends), name_of("observations", array), columns
            )
        later = ~ends[:-1, None]
        for frame in reversed(range(self.frames - 1)):
            np.copyto(self.observations[1:, frame], self.observations[:-1, frame + 1], where=later)
        self._fill_masks(ends)
        parts = [self._by_step("actions", array) for array in self.acted]
        self.write_actions(slice(None), parts, lambda array: name_of("actions", array))

    def _fill_masks(self, ends: Any) -> None:
        self.masks[...] = 1
        name = next((name for name in MASKS if name in self.arrays), None)
        if name is None or not self.masked:
            return
        masks = self._by_step(name, ends=ends).reshape(self.rows, -1)
        if masks.shape != self.masks.shape:
            raise Fault(f"{name!r} has {masks.shape[1]} flags a row, for {sum(self.sizes)} options")
        refuse_rows((masks != 0) & (masks != 1), masks, name, "but a mask has only 0 and 1")
        self.masks[...] = masks


def name_of(root: str, array: Array | None) -> str:
    return ".".join(map(str, (root, *(array.keys if array else ()))))


def read(path: Path) -> dict[str, Any]:
    """The arrays, by their names in an .npz file."""
    try:
        with zipfile.ZipFile(path) as zipped:
            if sum(member.file_size for member in zipped.infolist()) > MAX_BYTES:
                raise Fault(TOO_LARGE)
            names = zipped.namelist()
            if all(name.endswith(".npy") for name in names):
                return {name[: -len(".npy")]: read_array(zipped, name) for name in names}
    except (OSError, *DAMAGE) as error:
        raise Fault(f"it is no whole .npz file, as numpy.savez writes: {error}") from None
    if not {"metadata.json", "data/metadata.json"} & set(names):
        raise Fault(
            "it is no .npz file, and no folder of one Minari dataset, which has data/metadata.json"
        )
    folder = unpack(path)
    return read_minari(folder if "metadata.json" in names else folder / "data")


def read_array(zipped: zipfile.ZipFile, name: str) -> Any:
    """Nothing is unpickled. That matters only for an array that is needed."""
    try:
        with zipped.open(name) as file:
            return np.lib.format.read_array(file, allow_pickle=False)
    except (ValueError, TypeError, SyntaxError, TokenError, MemoryError, OverflowError) as error:
        if not name.startswith(("observations", "action", *ENDINGS)):
            return None
        raise Fault(
            f"its array {name[:-4]!r} cannot be read ({error}); save plain arrays of numbers, with"
            " a Dict's parts as 'observations.KEY'"
        ) from None


def read_minari(folder: Path) -> dict[str, Any]:
    # Without its spaces, Minari would make the environment that the dataset names.
    if (
        not {"observation_space", "action_space"}
        <= json.loads((folder / "metadata.json").read_bytes()).keys()
    ):
        raise Fault("the dataset's metadata lacks its spaces")
    minari, _ = (require(name, 'install "minari[hdf5]" pillow') for name in ("minari", "PIL"))
    episodes: dict[str, list[Any]] = {}
    size = 0
    for episode in minari.MinariDataset(folder).iterate_episodes():
        steps = len(episode.rewards)
        arrays = dict(flattened("observations", episode.observations))
        arrays.update(flattened("actions", episode.actions), dones=np.arange(steps) == steps - 1)
        if "action_mask" in (episode.infos or {}) and len(episode.infos["action_mask"]) > steps:
            arrays["action_mask"] = episode.infos["action_mask"]
        for name, values in arrays.items():
            episodes.setdefault(name, []).append(np.asarray(values)[:steps])
            size += episodes[name][-1].nbytes
        if size > MAX_BYTES:
            raise Fault(TOO_LARGE)
    return {name: np.concatenate(episodes.pop(name)) for name in list(episodes)}


def flattened(name: str, values: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(values, (Mapping, tuple)):
        for key, part in values.items() if isinstance(values, Mapping) else enumerate(values):
            yield from flattened(f"{name}.{key}", part)
    else:
        yield name, values
