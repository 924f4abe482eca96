"""A member on the consumer protocol, which reports as Kafka's verifiable consumer does."""

import json
import signal
import sys
import threading
import time
from collections.abc import Callable

from confluent_kafka import Consumer, KafkaException, TopicPartition


def report(name: str, partitions: list[dict[str, int]]) -> None:
    event = {"timestamp": time.time_ns() // 1_000_000, "name": name, "partitions": partitions}
    print(json.dumps(event), flush=True)


def reporting(name: str) -> Callable[[Consumer, list[TopicPartition]], None]:
    return lambda _, partitions: report(name, [{"partition": p.partition} for p in partitions])


def main(brokers: str, group: str, topic: str) -> None:
    stopping = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stopping.set())
    consumer = Consumer(
        {
            "bootstrap.servers": brokers,
            "group.id": group,
            "group.protocol": "consumer",
            "auto.offset.reset": "earliest",
            "auto.commit.interval.ms": 200,
            "enable.auto.offset.store": False,
        }
    )
    consumer.subscribe(
        [topic],
        on_assign=reporting("partitions_assigned"),
        on_revoke=reporting("partitions_revoked"),
    )
    while not stopping.is_set():
        message = consumer.poll(0.1)
        if message is None:
            continue
        if message.error():
            raise KafkaException(message.error())
        partition, offset = message.partition(), message.offset()
        read = {"partition": partition, "minOffset": offset, "maxOffset": offset}
        report("records_consumed", [read])
        consumer.store_offsets(message)
    consumer.close()


if __name__ == "__main__":
    main(*sys.argv[1:])
