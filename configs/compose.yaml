# One node: localhost:9092 from the host, and kafka:9092 from other containers.
services:
  kafka:
    image: tidemark
    ports:
      - "127.0.0.1:9092:9092"
    environment:
      KAFKA_CREATE_TOPICS: "greetings:3:1"
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: "0"
    volumes:
      - data:/var/lib/kafka/data

volumes:
  data:
