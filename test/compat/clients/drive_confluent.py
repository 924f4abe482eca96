"""Drives confluent-kafka, which wraps a current librdkafka."""

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, Producer
from confluent_kafka.admin import AdminClient, NewTopic

import driver


def create(job: driver.Job) -> None:
    admin = AdminClient({"bootstrap.servers": job.broker})
    admin.create_topics([NewTopic(job.topic, job.partitions, 1)])[job.topic].result()


def produce(job: driver.Job) -> None:
    def check(error: KafkaError | None, _: Message) -> None:
        if error:
            raise KafkaException(error)

    producer = Producer(
        {
            "bootstrap.servers": job.broker,
            "compression.type": job.codec,
            "enable.idempotence": True,
        }
    )
    for key, value in driver.read_records():
        producer.produce(job.topic, value, key, headers=driver.HEADERS, on_delivery=check)
    producer.flush()


def consume(job: driver.Job) -> None:
    settings = {
        "bootstrap.servers": job.broker,
        "client.id": job.client_id,
        "group.id": job.group,
        "auto.offset.reset": "earliest",
        "enable.auto.commit": False,
        "check.crcs": True,
        "heartbeat.interval.ms": driver.HEARTBEAT_INTERVAL_MS,
    }
    if job.cooperative:
        settings["partition.assignment.strategy"] = "cooperative-sticky"
    if job.instance:
        settings["group.instance.id"] = job.instance
    consumer = Consumer(settings)
    consumer.subscribe([job.topic])
    for _ in range(job.count):
        m = consumer.poll()
        if m.error():
            raise KafkaException(m.error())
        _, timestamp = m.timestamp()
        driver.print_record(timestamp, m.partition(), m.offset(), m.headers(), m.key(), m.value())
    consumer.commit(asynchronous=False)
    consumer.close()


if __name__ == "__main__":
    driver.run(create, produce, consume)
