// The transformer of transactions_test.go, with KafkaJS.

const { Kafka, Partitioners, logLevel } = require("kafkajs");

async function transact(producer, job, { topic, partition, messages }, end) {
	const transaction = await producer.transaction();
	await transaction.send({
		topic: `${topic}-upper`,
		messages: messages.map(({ value }) => ({
			partition,
			value: value.toString().toUpperCase(),
		})),
	});
	const offset = `${Number(messages.at(-1).offset) + 1}`;
	await transaction.sendOffsets({
		consumerGroupId: job.group,
		topics: [{ topic, partitions: [{ partition, offset }] }],
	});
	await transaction[end]();
}

async function transform(kafka, job) {
	const producer = kafka.producer({
		transactionalId: job.client_id,
		idempotent: true,
		maxInFlightRequests: 1,
		createPartitioner: Partitioners.DefaultPartitioner,
	});
	const consumer = kafka.consumer({ groupId: job.group, maxWaitTimeInMs: 100 });
	await producer.connect();
	await consumer.connect();
	await consumer.subscribe({ topic: job.topic, fromBeginning: true });
	let left = job.count;
	await new Promise((resolve, reject) => {
		consumer.on(consumer.events.CRASH, ({ payload }) => {
			if (!payload.restart) reject(payload.error);
		});
		const eachBatch = async ({ batch }) => {
			await transact(producer, job, batch, "abort");
			await transact(producer, job, batch, "commit");
			left -= batch.messages.length;
			if (left <= 0) resolve();
		};
		consumer.run({ autoCommit: false, eachBatch }).catch(reject);
	});
	await consumer.disconnect();
	await producer.disconnect();
}

const job = JSON.parse(process.argv[3]);
transform(new Kafka({ brokers: [job.broker], logLevel: logLevel.WARN }), job);
