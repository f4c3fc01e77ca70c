"""What eligo says, as plain values. Their fields are those of eligo/v1/status.proto."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime, timezone
from typing import Any, Literal, TypedDict


@dataclass(frozen=True, kw_only=True)
class Job:
    """A job's status at one moment."""

    job_id: str
    name: str
    state: Literal["queued", "running", "paused", "succeeded", "failed", "cancelled"]
    waiting_reason: str | None
    error: str | None
    warning: str | None
    create_time: datetime = field(repr=False)
    steps: int
    stop_steps: int = field(repr=False)
    updates: int = field(repr=False)
    episodes: int = field(repr=False)
    mean_return: float | None
    reached_target: bool
    train_seconds: float = field(repr=False)
    steps_per_second: float = field(repr=False)
    dropped_gradients: int = field(repr=False)
    backend: str = field(repr=False)
    workers: int = field(repr=False)
    slots: int = field(repr=False)
    recoveries: int = field(repr=False)
    bit_exact: bool = field(repr=False)
    inexact_reason: str | None = field(repr=False)
    checkpoint_update: int = field(repr=False)
    parameters_sha256: str = field(repr=False)
    nccl_workers: int = field(repr=False)
    algorithm: str = field(default="", repr=False)
    evaluation_return: float | None = field(default=None, repr=False)
    best_evaluation_return: float | None = field(default=None, repr=False)
    metrics: dict[str, float] = field(default_factory=dict, repr=False, hash=False)
    owner: str = field(default="", repr=False)
    priority: int = field(default=0, repr=False)
    tags: tuple[str, ...] = field(default=(), repr=False)
    evaluation_steps: int = field(default=0, repr=False)
    stage: int = field(default=0, repr=False)
    stages: int = field(default=0, repr=False)


class Progress(TypedDict):
    """One point of a learning curve, with the columns of progress.csv.

    It also has a key for each further column.
    """

    updates: int
    steps: int
    seconds: float
    episodes: int
    mean_return: float | None
    mean_episode_length: float | None
    td_error: float
    entropy: float
    gradient_norm: float
    trace_norm: float


@dataclass(frozen=True, kw_only=True)
class Score:
    """How a policy played."""

    episodes: int
    mean_return: float
    std_return: float
    min_return: float
    max_return: float
    mean_episode_length: float
    cut_episodes: int
    metrics: dict[str, float] = field(hash=False)
    same_code: bool | None = None  # As in training. Only `evaluate` says, and only where it knows.
    # Counts of the games against an opponent.
    wins: int | None = None
    draws: int | None = None
    losses: int | None = None


@dataclass(frozen=True, kw_only=True)
class Evaluation(Score):
    """The score of one evaluation during training."""

    updates: int
    steps: int


@dataclass(frozen=True, kw_only=True)
class Recovery:
    """The job went back to a checkpoint. What came past that update no longer counts."""

    updates: int
    steps: int
    reason: str


@dataclass(frozen=True, kw_only=True)
class Event:
    """One entry of a job's history. At most one field beside `sequence` is not None."""

    sequence: int
    status: Job | None
    progress: Progress | None
    recovery: Recovery | None
    notice: str | None
    evaluation: Evaluation | None = None


@dataclass(frozen=True, kw_only=True)
class Platform:
    """What the last bits of a worker's results depend on, beside the job."""

    build: str
    device: str
    instruction_set: str
    libraries: str = ""


@dataclass(frozen=True, kw_only=True)
class Worker:
    """A connected worker."""

    worker_id: int
    name: str
    platform: Platform
    slots: int
    busy_slots: int
    memory_bytes: int
    draining: bool
    job_ids: tuple[str, ...]
    applied_gradients: int
    dropped_gradients: int
    nccl: bool
    protocol_version: int = 0
    tls: bool = False


def read_job(message: Any) -> Job:
    return Job(**_values(message))


def read_event(message: Any) -> Event:
    return Event(**_values(message))


def read_worker(message: Any) -> Worker:
    return Worker(**_values(message))


def _read_progress(message: Any) -> dict[str, Any]:
    values = _values(message)
    figures = values.pop("figures")
    return values | dict(sorted(figures.items()))


_READERS: dict[str, Callable[[Any], Any]] = {
    "Evaluation": lambda message: Evaluation(**_values(message)),
    "Job": read_job,
    "Platform": lambda message: Platform(**_values(message)),
    "Progress": _read_progress,
    "Recovery": lambda message: Recovery(**_values(message)),
    "Timestamp": lambda time: datetime.fromtimestamp(time.seconds + time.nanos / 1e9, timezone.utc),
}


def _values(message: Any) -> dict[str, Any]:
    return {part.name: _value(message, part) for part in message.DESCRIPTOR.fields}


def _value(message: Any, part: Any) -> Any:
    if part.containing_oneof and not message.HasField(part.name):  # Also an optional field.
        return None
    value = getattr(message, part.name)
    if part.message_type and part.message_type.GetOptions().map_entry:
        return dict(value)
    if part.message_type:
        return _READERS[part.message_type.name](value)
    if part.enum_type:
        return part.enum_type.values_by_number[value].name.removeprefix("JOB_STATE_").lower()
    return value if isinstance(value, int | float | str) else tuple(value)
