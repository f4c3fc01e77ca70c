"""Records an episode for `eligo eval --video`."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np

from eligo_bridge.faults import Fault, lacking, require

DEFAULT_FPS = 30


def make_recorded(make: Callable[..., Any], path: str) -> VideoRecorder:
    if not path.lower().endswith((".mp4", ".gif")):
        raise Fault(f"the name in --video must end in .mp4 or .gif, unlike {path}")
    # Absolute, since imageio takes some relative names for addresses.
    path = os.path.abspath(path)
    folder = os.path.dirname(path)
    if os.path.isdir(path) or not (os.path.isdir(folder) and os.access(folder, os.W_OK)):
        raise Fault(f"--video cannot write a file at {path}")
    try:
        env = make(render_mode="rgb_array")
    except (TypeError, gymnasium.error.Error) as error:
        if "render_mode" not in str(error):
            raise
        env = None
    if env is None or env.render_mode != "rgb_array":
        raise Fault('--video needs an environment that takes render_mode="rgb_array"')
    return VideoRecorder(env, path)


class VideoRecorder(gymnasium.Wrapper):  # type: ignore[misc]
    """Records the first episode in which a step is taken, from its reset to its end."""

    def __init__(self, env: Any, path: str) -> None:
        super().__init__(env)
        self.imageio = require("imageio.v2", 'install "imageio[ffmpeg]"')
        self.path = path
        self.writer: Any = None
        self.finished = False

    def step(self, action: Any) -> Any:
        if self.finished:
            return self.env.step(action)
        if self.writer is None:
            self.writer = self.open()
            self.shoot()
        result = self.env.step(action)
        self.shoot()
        if result[2] or result[3]:
            self.writer.close()
            self.finished = True
        return result

    def open(self) -> Any:
        fps = self.metadata.get("render_fps") or DEFAULT_FPS
        if self.path.lower().endswith(".gif"):
            return self.imageio.get_writer(self.path, duration=1000 / fps, loop=0)
        try:
            return self.imageio.get_writer(self.path, "FFMPEG", fps=fps, macro_block_size=2)
        except ImportError:
            raise lacking(
                "has no video encoder", 'install "imageio[ffmpeg]"', "name a .gif file"
            ) from None

    def shoot(self) -> None:
        frame = np.array(self.env.render())
        if frame.ndim != 3 or frame.shape[2] != 3:
            raise Fault(f"render must return an image [height, width, 3], not {frame.shape}")
        if frame.dtype.kind == "f":  # From 0 to 1, as Matplotlib has it.
            frame = np.rint(frame.clip(0, 1) * 255)
        self.writer.append_data(frame.astype(np.uint8))
