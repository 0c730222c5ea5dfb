"""Records one episode of a policy as an animated GIF."""

import os
from collections.abc import Callable, Iterator, Mapping
from io import BytesIO
from pathlib import Path
from typing import Any, NamedTuple

from PIL.Image import Image, Quantize

from cloudenvs.adapters.gym_env import CloudEnv
from cloudenvs.envs.rendering.canvas import Canvas
from cloudenvs.errors import InputError
from cloudenvs.experiments.trace_selection import TraceSelection, TraceSources
from cloudenvs.filesystem import validate_output_directory, write_files
from cloudenvs.policies.references import Policy, resolve_policy
from cloudenvs.policies.registry import get_paper_policy
from cloudenvs.policies.runners import iterate_episode
from cloudenvs.registry import BUILT_IN_NAMES, load_definition
from cloudenvs.validation import validate_int_range

MAX_FRAME_COUNT = 1_000  # each frame takes 0.5 MB of memory until the file is written
MAX_FPS = 50  # viewers ignore GIF frame durations below 20 ms
LAST_FRAME_MS = 1_500


class Replay(NamedTuple):
    """A recorded episode: the GIF's `path`, the `policy`'s label, and its `frame_count`."""

    path: Path
    policy: str
    frame_count: int


def record_replay(
    env_id: str,
    policy: Policy | None = None,
    out: str | os.PathLike[str] | None = None,
    *,
    seed: int = 0,
    scenario: str | None = None,
    config: Mapping[str, Any] | None = None,
    trace: TraceSources | TraceSelection = None,
    frames: int = 120,
    fps: int = 8,
    overwrite: bool = False,
    progress: Callable[[str, int, int], None] | None = None,
) -> Replay:
    """Run one episode and write it as an animated GIF, as `cloudenvs render` does.

    Args:
        env_id: The environment's short name or Gymnasium id.
        policy: Any policy that `evaluate` takes. The default is the policy of the environment's paper.
        out: The GIF's path, in an existing directory. The default is the environment's name with ".gif".
        seed: The episode's seed, as in `evaluate`.
        scenario: The scenario's name. The default is that of `evaluate`.
        config: Config keys that override the scenario's.
        trace: One trace, its path, or a `TraceSelection`. None generates the workload.
        frames: The maximum number of frames, from 2 to 1,000.
        fps: Frames per second, from 1 to 50.
        overwrite: Whether to replace an existing file.
        progress: Called with the policy's label, the index of the current frame, and `frames`.

    Raises:
        InputError: If an argument is invalid, the environment has no renderer, or the policy fails.
    """
    definition = load_definition(env_id)
    if definition.load_renderer is None:
        raise InputError(f"{definition.name} cannot be rendered: its EnvDefinition has no load_renderer.")
    policy = get_paper_policy(definition.name) if policy is None else policy
    if policy is None:
        raise InputError(f"{definition.name} has no policy of kind 'paper' to use by default. Add --policy.")
    frames = validate_int_range("frames", frames, 2, MAX_FRAME_COUNT)
    fps = validate_int_range("fps", fps, 1, MAX_FPS)
    path = Path(out or f"{definition.name}.gif")
    _validate_gif_path(path, overwrite)
    traces, _ = (trace if isinstance(trace, TraceSelection) else TraceSelection(trace)).select_parts()
    if len(traces) > 1:
        raise InputError(f"A replay shows one trace, but --trace gives {len(traces)}: {', '.join(traces)}.")

    runner, images = resolve_policy(definition, policy), []
    workload, config = next(iter(traces.values()), None), config or {}
    settings = definition.create_config(definition.select_scenario(scenario, config, workload), config)
    with runner.activate_scope():
        env, step_policy = runner.create_env(definition, settings, workload, "rgb_array")
        steps = iterate_episode(env, step_policy, seed, runner.label)
        for frame_index in _iterate_frame_indices(
            env, steps, definition.load_renderer().get_progress, frames
        ):
            if progress:
                progress(runner.label, frame_index, frames)
            images.append(_render_frame(env, f"{runner.label}, seed {seed}"))

    content, durations_ms = BytesIO(), [1_000 // fps] * (len(images) - 1) + [LAST_FRAME_MS]
    images[0].save(content, "GIF", save_all=True, append_images=images[1:], duration=durations_ms, loop=0)
    _validate_gif_path(path, overwrite)  # another process may have created the file during the episode
    write_files(path.parent, {path.name: content.getvalue()})
    return Replay(path, runner.label, len(images))


def _validate_gif_path(path: Path, overwrite: bool) -> None:
    if path.suffix.lower() != ".gif":
        raise InputError(f"--out must be a .gif file, not {path}. For video, use Gymnasium's RecordVideo.")
    validate_output_directory(path.parent, () if overwrite else [path.name])
    if not path.parent.is_dir():
        raise InputError(f"Cannot write {path}: there is no directory {path.parent}.")


def _iterate_frame_indices(
    env: CloudEnv, steps: Iterator[object], get_progress: Callable[[Any], float], frame_count: int
) -> Iterator[int]:
    """Advance `steps`, and yield at the start, at equal increments of `get_progress`, and at the end."""
    state: Any = env.engine.states
    initial_progress, last_index = None, -1
    for _ in steps:
        if initial_progress is None:
            initial_progress = get_progress(state)  # positive if all jobs arrive at once
        fraction = (get_progress(state) - initial_progress) / ((1 - initial_progress) or 1)
        index = frame_count - 1 if state.done else min(int(fraction * (frame_count - 1)), frame_count - 2)
        if index > last_index:
            yield (last_index := index)


def _render_frame(env: CloudEnv, caption: str) -> Image:
    canvas = Canvas(env.render())
    if env.engine.definition.name in BUILT_IN_NAMES:  # other renderers reserve no area for a caption
        canvas.draw_caption(caption)
    return canvas.image.quantize(method=Quantize.MAXCOVERAGE)
