"""The transformer of transactions_test.go, with confluent-kafka."""

import json
import sys

from confluent_kafka import Consumer, KafkaException, Producer

import driver

RECORDS_PER_TRANSACTION = 10


def transform(job: driver.Job) -> None:
    producer = Producer({"bootstrap.servers": job.broker, "transactional.id": job.client_id})
    producer.init_transactions()
    # Otherwise librdkafka learns of the topic at its next scan, a second later.
    producer.list_topics(f"{job.topic}-upper")
    consumer = Consumer(
        {
            "bootstrap.servers": job.broker,
            "group.id": job.group,
            "auto.offset.reset": "earliest",
            "enable.auto.commit": False,
            "isolation.level": "read_committed",
        }
    )
    consumer.subscribe([job.topic])
    for _ in range(job.count // RECORDS_PER_TRANSACTION):
        messages = consumer.consume(RECORDS_PER_TRANSACTION)
        for end in (producer.abort_transaction, producer.commit_transaction):
            producer.begin_transaction()
            for m in messages:
                if m.error():
                    raise KafkaException(m.error())
                producer.produce(f"{job.topic}-upper", m.value().upper(), partition=m.partition())
            producer.flush()
            producer.send_offsets_to_transaction(
                consumer.position(consumer.assignment()), consumer.consumer_group_metadata()
            )
            end()
    consumer.close()


if __name__ == "__main__":
    transform(driver.Job(**json.loads(sys.argv[2])))
