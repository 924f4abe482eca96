# Three nodes: localhost:9092, 9093 and 9094 from the host, and kafka1:19092 and so on from other containers.
x-cluster: &cluster
  KAFKA_PROCESS_ROLES: broker,controller
  KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka1:19093,2@kafka2:19093,3@kafka3:19093
  KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
  KAFKA_INTER_BROKER_LISTENER_NAME: CONTAINERS
  KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,CONTAINERS:PLAINTEXT,CONTROLLER:PLAINTEXT
  KAFKA_DEFAULT_REPLICATION_FACTOR: "3"
  KAFKA_MIN_INSYNC_REPLICAS: "2"
  KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: "0"
  KAFKA_CREATE_TOPICS: "greetings:3:3"

services:
  kafka1:
    image: tidemark
    ports:
      - "127.0.0.1:9092:9092"
    environment:
      <<: *cluster
      KAFKA_NODE_ID: "1"
      KAFKA_LISTENERS: HOST://:9092,CONTAINERS://:19092,CONTROLLER://:19093
      KAFKA_ADVERTISED_LISTENERS: HOST://localhost:9092,CONTAINERS://kafka1:19092
    volumes:
      - data1:/var/lib/kafka/data

  kafka2:
    image: tidemark
    ports:
      - "127.0.0.1:9093:9093"
    environment:
      <<: *cluster
      KAFKA_NODE_ID: "2"
      KAFKA_LISTENERS: HOST://:9093,CONTAINERS://:19092,CONTROLLER://:19093
      KAFKA_ADVERTISED_LISTENERS: HOST://localhost:9093,CONTAINERS://kafka2:19092
    volumes:
      - data2:/var/lib/kafka/data

  kafka3:
    image: tidemark
    ports:
      - "127.0.0.1:9094:9094"
    environment:
      <<: *cluster
      KAFKA_NODE_ID: "3"
      KAFKA_LISTENERS: HOST://:9094,CONTAINERS://:19092,CONTROLLER://:19093
      KAFKA_ADVERTISED_LISTENERS: HOST://localhost:9094,CONTAINERS://kafka3:19092
    volumes:
      - data3:/var/lib/kafka/data

volumes:
  data1:
  data2:
  data3:
