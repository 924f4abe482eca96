"""Crashes a leader in mid-stream through the HTTP API of `tidemark dev`, and reads every record.

The argument is the cluster's HTTP address. Its seed must have the topic "orders".
"""

import json
import sys
import time
import urllib.request
from typing import Any

from confluent_kafka import Consumer, KafkaError, Message, Producer

RECORDS = 2000
PATIENCE_SECONDS = 60


def call(path: str, body: dict[str, int] | None = None) -> dict[str, Any]:
    request = urllib.request.Request(
        f"http://{sys.argv[1]}/api/dev/{path}",
        data=None if body is None else json.dumps(body).encode(),
        headers={"Content-Type": "application/json"},
    )
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(request, timeout=PATIENCE_SECONDS) as response:
        return json.load(response)


def leader() -> int:
    return call("leader?topic=orders&partition=0")["broker"]


def produce_through_a_crash(brokers: str) -> None:
    outcomes: list[KafkaError | None] = []

    def note(error: KafkaError | None, _: Message) -> None:
        outcomes.append(error)

    producer = Producer({"bootstrap.servers": brokers, "enable.idempotence": True})
    first = leader()
    for number in range(RECORDS):
        producer.produce("orders", str(number), partition=0, on_delivery=note)
        if number == RECORDS // 4:
            assert producer.flush(PATIENCE_SECONDS) == 0
        if number == RECORDS // 2:
            call("faults/crash", {"broker": first})
    assert producer.flush(PATIENCE_SECONDS) == 0
    assert outcomes == [None] * RECORDS, {str(outcome) for outcome in outcomes}
    assert leader() != first


def read_all(brokers: str) -> list[int]:
    consumer = Consumer(
        {"bootstrap.servers": brokers, "group.id": "billing", "auto.offset.reset": "earliest"}
    )
    consumer.subscribe(["orders"])
    numbers: list[int] = []
    deadline = time.monotonic() + PATIENCE_SECONDS
    while len(numbers) < RECORDS and time.monotonic() < deadline:
        numbers += [int(m.value()) for m in consumer.consume(RECORDS, 0.1) if not m.error()]
    consumer.close()
    return numbers


def main() -> None:
    brokers = ",".join(broker["address"] for broker in call("status")["brokers"])
    produce_through_a_crash(brokers)
    numbers = read_all(brokers)
    assert numbers == list(range(RECORDS)), f"read {len(numbers)} records, or out of order"


if __name__ == "__main__":
    main()
