"""Logs in with kafka-python and writes one record. Its argument is a JSON `attempt`."""

import json
import sys

from kafka import KafkaProducer

try:
    from kafka.net.sasl.oauth import AbstractTokenProvider
except ImportError:
    from kafka.oauth.abstract import AbstractTokenProvider


class Token(AbstractTokenProvider):
    def __init__(self, text: str) -> None:
        self.text = text

    def token(self) -> str:
        return self.text


def main(attempt: dict[str, str]) -> None:
    stores, mechanism = attempt["stores"], attempt["mechanism"]
    if mechanism:
        login = {
            "security_protocol": "SASL_SSL",
            "sasl_mechanism": mechanism,
            "sasl_plain_username": "alice",
            "sasl_plain_password": attempt["secret"],
            "sasl_oauth_token_provider": Token(attempt["secret"]),
        }
    else:
        login = {
            "security_protocol": "SSL",
            "ssl_certfile": f"{stores}/client.pem",
            "ssl_keyfile": f"{stores}/client.key",
        }
    producer = KafkaProducer(
        bootstrap_servers=attempt["broker"], ssl_cafile=f"{stores}/ca.pem", acks="all", **login
    )
    producer.send("visits", attempt["value"].encode()).get()
    producer.close()


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
