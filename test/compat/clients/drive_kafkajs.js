// Drives KafkaJS. scripts_test.go describes the arguments, and the lines that records travel in.

const { text } = require("node:stream/consumers");
const { CompressionTypes, Kafka, Partitioners, logLevel } = require("kafkajs");

const heartbeatIntervalMs = 200;

async function create(kafka, job) {
	const admin = kafka.admin();
	await admin.connect();
	await admin.createTopics({
		topics: [{ topic: job.topic, numPartitions: job.partitions }],
	});
	await admin.disconnect();
}

async function produce(kafka, job) {
	const lines = (await text(process.stdin)).split("\n").slice(0, -1);
	const messages = lines.map((line) => {
		const [key, value] = line.split("\t");
		return { key, value, headers: { origin: "compat" } };
	});
	const codecs = { none: CompressionTypes.None, gzip: CompressionTypes.GZIP };
	const producer = kafka.producer({
		idempotent: true,
		createPartitioner: Partitioners.DefaultPartitioner,
	});
	await producer.connect();
	await producer.send({
		topic: job.topic,
		compression: codecs[job.codec],
		messages,
	});
	await producer.disconnect();
}

async function consume(kafka, job) {
	const consumer = kafka.consumer({
		groupId: job.group,
		heartbeatInterval: heartbeatIntervalMs,
		maxWaitTimeInMs: 500,
	});
	await consumer.connect();
	await consumer.subscribe({ topic: job.topic, fromBeginning: true });
	let left = job.count;
	await new Promise((resolve, reject) => {
		consumer.on(consumer.events.CRASH, ({ payload }) => {
			if (!payload.restart) reject(payload.error);
		});
		const eachMessage = async ({ partition, message }) => {
			printRecord(partition, message);
			if (--left === 0) resolve();
		};
		consumer.run({ eachMessage }).catch(reject);
	});
	// Disconnecting waits for the batch in hand, whose end commits it.
	await consumer.disconnect();
}

function printRecord(partition, { timestamp, offset, headers, key, value }) {
	const joined = Object.entries(headers).map((header) => header.join("="));
	console.log([timestamp, partition, offset, joined, key, value].join("\t"));
}

const job = JSON.parse(process.argv[3]);
const kafka = new Kafka({
	brokers: [job.broker],
	clientId: job.client_id,
	logLevel: logLevel.WARN,
	// Standard output is for records.
	logCreator: () => (entry) => console.error(entry.log),
});
({ create, produce, consume })[process.argv[2]](kafka, job);
