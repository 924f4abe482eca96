x-common: &common
  CLUSTER_ID: MkU3OEVBNTcwNTJENDM2Qk
  KAFKA_PROCESS_ROLES: broker,controller
  KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka1:9093,2@kafka2:9093,3@kafka3:9093
  KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
  KAFKA_INTER_BROKER_LISTENER_NAME: PLAINTEXT
  KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,PLAINTEXT_HOST:PLAINTEXT
  KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
  KAFKA_CONFLUENT_SUPPORT_METRICS_ENABLE: "false"
  KAFKA_JMX_PORT: 9101
  KAFKA_LOG_DIRS: /tmp/kraft-combined-logs

services:
  kafka1:
    image: confluentinc/cp-kafka:7.9.0
    ports:
      - "19092:19092"
    command: /etc/confluent/docker/run
    environment:
      <<: *common
      KAFKA_NODE_ID: 1
      KAFKA_LISTENERS: PLAINTEXT://kafka1:9092,CONTROLLER://kafka1:9093,PLAINTEXT_HOST://0.0.0.0:19092
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka1:9092,PLAINTEXT_HOST://localhost:19092
    healthcheck:
      test: nc -z kafka1 9092 || exit 1

  kafka2:
    image: confluentinc/cp-kafka:7.9.0
    ports:
      - "29092:29092"
    environment:
      <<: *common
      KAFKA_NODE_ID: 2
      KAFKA_LISTENERS: PLAINTEXT://kafka2:9092,CONTROLLER://kafka2:9093,PLAINTEXT_HOST://0.0.0.0:29092
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka2:9092,PLAINTEXT_HOST://localhost:29092
    healthcheck:
      test: kafka-topics --bootstrap-server kafka2:9092 --list

  kafka3:
    image: confluentinc/cp-kafka:7.9.0
    ports:
      - "39092:39092"
    environment:
      <<: *common
      KAFKA_NODE_ID: 3
      KAFKA_LISTENERS: PLAINTEXT://kafka3:9092,CONTROLLER://kafka3:9093,PLAINTEXT_HOST://0.0.0.0:39092
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka3:9092,PLAINTEXT_HOST://localhost:39092
    healthcheck:
      test: kafka-broker-api-versions --bootstrap-server kafka3:9092

  init:
    image: confluentinc/cp-kafka:7.9.0
    entrypoint: ["/bin/sh", "-c"]
    command:
      - cub kafka-ready -b kafka1:9092 3 90 && kafka-topics --bootstrap-server kafka1:9092 --create --if-not-exists --topic greetings --partitions 3 --replication-factor 3
