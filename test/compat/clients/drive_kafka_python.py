"""Drives kafka-python, both 2.0 and 3.0."""

from itertools import islice

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer
from kafka.admin import NewTopic

import driver


def create(job: driver.Job) -> None:
    admin = KafkaAdminClient(bootstrap_servers=job.broker)
    admin.create_topics([NewTopic(job.topic, job.partitions, 1)])
    admin.close()


def produce(job: driver.Job) -> None:
    codec = None if job.codec == "none" else job.codec
    producer = KafkaProducer(bootstrap_servers=job.broker, acks="all", compression_type=codec)
    sends = [
        producer.send(job.topic, value, key, headers=driver.HEADERS)
        for key, value in driver.read_records()
    ]
    for send in sends:
        send.get()
    producer.close()


def consume(job: driver.Job) -> None:
    # Release 2.0 knows neither of these settings, and is never asked for them.
    newer = {}
    if job.cooperative:
        from kafka.coordinator.assignors.cooperative_sticky import CooperativeStickyAssignor

        newer["partition_assignment_strategy"] = [CooperativeStickyAssignor]
    if job.instance:
        newer["group_instance_id"] = job.instance
    consumer = KafkaConsumer(
        job.topic,
        bootstrap_servers=job.broker,
        client_id=job.client_id,
        group_id=job.group,
        auto_offset_reset="earliest",
        enable_auto_commit=False,
        heartbeat_interval_ms=driver.HEARTBEAT_INTERVAL_MS,
        **newer,
    )
    for m in islice(consumer, job.count):
        driver.print_record(m.timestamp, m.partition, m.offset, m.headers, m.key, m.value)
    consumer.commit()
    consumer.close()


if __name__ == "__main__":
    driver.run(create, produce, consume)
