"""Logs in with confluent-kafka and writes one record. Its argument is a JSON `attempt`."""

import json
import sys
import time

from confluent_kafka import KafkaError, KafkaException, Message, Producer


def check(error: KafkaError | None, _: Message) -> None:
    if error:
        raise KafkaException(error)


def main(attempt: dict[str, str]) -> None:
    stores, mechanism, secret = attempt["stores"], attempt["mechanism"], attempt["secret"]
    settings: dict[str, object] = {
        "bootstrap.servers": attempt["broker"],
        "security.protocol": "SASL_SSL" if mechanism else "SSL",
        "ssl.ca.location": f"{stores}/ca.pem",
    }
    if not mechanism:
        settings["ssl.certificate.location"] = f"{stores}/client.pem"
        settings["ssl.key.location"] = f"{stores}/client.key"
    elif mechanism == "OAUTHBEARER":
        settings["sasl.mechanism"] = mechanism
        settings["oauth_cb"] = lambda _: (secret, time.time() + 3600)
    else:
        settings |= {"sasl.mechanism": mechanism, "sasl.username": "alice", "sasl.password": secret}
    producer = Producer(settings)
    producer.produce("visits", attempt["value"], on_delivery=check)
    producer.flush()


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
