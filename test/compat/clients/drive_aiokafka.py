"""Drives aiokafka."""

import asyncio

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer
from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.errors import for_code

import driver


async def create(job: driver.Job) -> None:
    admin = AIOKafkaAdminClient(bootstrap_servers=job.broker)
    await admin.start()
    response = await admin.create_topics([NewTopic(job.topic, job.partitions, 1)])
    await admin.close()
    for _, code, message in response.topic_errors:
        if code:
            raise for_code(code)(message)


async def produce(job: driver.Job) -> None:
    codec = None if job.codec == "none" else job.codec
    async with AIOKafkaProducer(
        bootstrap_servers=job.broker, enable_idempotence=True, compression_type=codec
    ) as producer:
        sends = [
            await producer.send(job.topic, value, key, headers=driver.HEADERS)
            for key, value in driver.read_records()
        ]
        await asyncio.gather(*sends)


async def consume(job: driver.Job) -> None:
    async with AIOKafkaConsumer(
        job.topic,
        bootstrap_servers=job.broker,
        client_id=job.client_id,
        group_id=job.group,
        group_instance_id=job.instance or None,
        auto_offset_reset="earliest",
        enable_auto_commit=False,
        heartbeat_interval_ms=driver.HEARTBEAT_INTERVAL_MS,
    ) as consumer:
        for _ in range(job.count):
            m = await consumer.getone()
            driver.print_record(m.timestamp, m.partition, m.offset, m.headers, m.key, m.value)
        await consumer.commit()


if __name__ == "__main__":
    driver.run(
        lambda job: asyncio.run(create(job)),
        lambda job: asyncio.run(produce(job)),
        lambda job: asyncio.run(consume(job)),
    )
