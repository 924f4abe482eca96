"""What the Python drivers share: the job, and the lines that records travel in."""

import json
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

HEADERS = [("origin", b"compat")]
HEARTBEAT_INTERVAL_MS = 200


@dataclass(frozen=True)
class Job:
    """The job of scenario_test.go."""

    broker: str
    topic: str
    partitions: int
    codec: str
    group: str
    client_id: str
    instance: str
    cooperative: bool
    count: int


Action = Callable[[Job], None]


def run(create: Action, produce: Action, consume: Action) -> None:
    """Runs the action that the command line names."""
    action, job = sys.argv[1:]
    actions = {"create": create, "produce": produce, "consume": consume}
    actions[action](Job(**json.loads(job)))


def read_records() -> Iterator[tuple[bytes, bytes]]:
    """Yields the keys and values on standard input."""
    for line in sys.stdin.buffer:
        key, value = line.removesuffix(b"\n").split(b"\t")
        yield key, value


def print_record(
    timestamp: int,
    partition: int,
    offset: int,
    headers: Iterable[tuple[str, bytes]],
    key: bytes,
    value: bytes,
) -> None:
    """Reports a record that was consumed."""
    joined = ",".join(f"{name}={text.decode()}" for name, text in headers)
    print(timestamp, partition, offset, joined, key.decode(), value.decode(), sep="\t")
