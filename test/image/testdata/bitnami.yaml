services:
  kafka:
    image: bitnami/kafka:3.9
    user: "1001"
    ports:
      - "9094:9094"
    environment:
      - KAFKA_CFG_NODE_ID=0
      - KAFKA_CFG_PROCESS_ROLES=controller,broker
      - KAFKA_CFG_CONTROLLER_QUORUM_VOTERS=0@kafka:9093
      - KAFKA_CFG_LISTENERS=PLAINTEXT://:9092,CONTROLLER://:9093,EXTERNAL://:9094,SECURE://:9095
      - KAFKA_CFG_ADVERTISED_LISTENERS=PLAINTEXT://kafka:9092,EXTERNAL://localhost:9094,SECURE://kafka:9095
      - KAFKA_CFG_LISTENER_SECURITY_PROTOCOL_MAP=CONTROLLER:PLAINTEXT,EXTERNAL:PLAINTEXT,PLAINTEXT:PLAINTEXT,SECURE:SASL_PLAINTEXT
      - KAFKA_CFG_CONTROLLER_LISTENER_NAMES=CONTROLLER
      - KAFKA_CFG_GROUP_INITIAL_REBALANCE_DELAY_MS=0
      - KAFKA_KRAFT_CLUSTER_ID=abcdefghijklmnopqrstuv
      - KAFKA_CLIENT_USERS=ann,bo
      - KAFKA_CLIENT_PASSWORDS=first,second
      - ALLOW_PLAINTEXT_LISTENER=yes
    volumes:
      - data:/bitnami
    healthcheck:
      test: kafka-topics.sh --bootstrap-server localhost:9092 --list && grep abcdefghijklmnopqrstuv /bitnami/kafka/data/meta.properties

  init:
    image: bitnami/kafka:3.9
    entrypoint: ["/bin/bash", "-ec"]
    command:
      - |
        login() { printf '%s\n' security.protocol=SASL_PLAINTEXT "sasl.mechanism=$$1" "sasl.jaas.config=org.apache.kafka.common.security.$$2 required username=\"$$3\" password=\"$$4\";" >/tmp/client; }
        login PLAIN plain.PlainLoginModule ann first
        /opt/bitnami/kafka/bin/kafka-topics.sh --bootstrap-server kafka:9095 --command-config /tmp/client --list
        login PLAIN plain.PlainLoginModule ann second
        if kafka-topics.sh --bootstrap-server kafka:9095 --command-config /tmp/client --list; then exit 1; fi
        login SCRAM-SHA-512 scram.ScramLoginModule bo second
        kafka-topics.sh --bootstrap-server kafka:9095 --command-config /tmp/client --create --topic greetings --partitions 3

volumes:
  data:
