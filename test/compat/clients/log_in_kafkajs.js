// Logs in with KafkaJS and writes one record. Its argument is a JSON `attempt`.

const { readFileSync } = require("node:fs");
const { Kafka, Partitioners, logLevel } = require("kafkajs");

/** @param {Record<string, string>} attempt */
async function main(attempt) {
	const read = (name) => readFileSync(`${attempt.stores}/${name}`);
	const config = {
		brokers: [attempt.broker],
		logLevel: logLevel.ERROR,
		ssl: { ca: [read("ca.pem")] },
		connectionTimeout: 30_000,
	};
	if (attempt.mechanism) {
		config.sasl = {
			mechanism: attempt.mechanism.toLowerCase(),
			username: "alice",
			password: attempt.secret,
			oauthBearerProvider: async () => ({ value: attempt.secret }),
		};
	} else {
		config.ssl.cert = read("client.pem");
		config.ssl.key = read("client.key");
	}
	const producer = new Kafka(config).producer({
		createPartitioner: Partitioners.DefaultPartitioner,
	});
	await producer.connect();
	const messages = [{ value: attempt.value }];
	await producer.send({ topic: "visits", messages });
	await producer.disconnect();
}

main(JSON.parse(process.argv[2]));
