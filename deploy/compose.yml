# The demo's shop on PostgreSQL and Kafka, with a relay and an inbox. For trials: the password is
# known, and the broker keeps nothing when it is removed. docs/install.md shows how to use it.

x-walpost: &walpost
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  # Longer than relay.stop_timeout, so that a stop repeats no event.
  stop_grace_period: 30s
  environment:
    WALPOST_POSTGRES_URL: postgresql://postgres@postgres:5432/shop
    WALPOST_POSTGRES_PASSWORD: &password ${POSTGRES_PASSWORD:-walpost}
    WALPOST_KAFKA_BOOTSTRAP_SERVERS: kafka:19092
    WALPOST_RELAY_SOURCE: shop
    WALPOST_INBOX_TOPICS: orders
    WALPOST_INBOX_GROUP: shipping
    WALPOST_HANDLER_SHIPPING_TYPES: OrderPlaced
    WALPOST_HANDLER_SHIPPING_FUNCTION: ship_order
    WALPOST_HTTP_LISTEN: 0.0.0.0:9187

services:
  postgres:
    build: postgres
    environment:
      POSTGRES_PASSWORD: *password
      POSTGRES_DB: shop
    ports: ["127.0.0.1:${POSTGRES_PORT:-5432}:5432"]
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host, localhost]
      interval: 2s
      retries: 60

  kafka:
    image: &kafka apache/kafka:4.3.1
    ports: ["127.0.0.1:${KAFKA_PORT:-9092}:9092"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_LISTENERS: INSIDE://:19092,OUTSIDE://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:19092,OUTSIDE://127.0.0.1:${KAFKA_PORT:-9092}
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,OUTSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0

  # The next three run once. kafka-topics.sh itself waits a minute for the broker.
  topic:
    image: *kafka
    command: >-
      /opt/kafka/bin/kafka-topics.sh --bootstrap-server kafka:19092
      --create --if-not-exists --topic orders --partitions 3
    depends_on: [kafka]

  init:
    <<: *walpost
    command: [init]
    depends_on:
      postgres: {condition: service_healthy}

  shop:
    build: postgres
    entrypoint: [psql, -v, ON_ERROR_STOP=1, -f, /demo.sql, "postgresql://postgres@postgres:5432/shop"]
    environment:
      PGPASSWORD: *password
    volumes: ["./demo.sql:/demo.sql:ro"]
    depends_on:
      init: {condition: service_completed_successfully}

  relay:
    <<: *walpost
    command: [relay]
    restart: on-failure:5
    ports: ["127.0.0.1:9187:9187"]
    depends_on: &prepared
      shop: {condition: service_completed_successfully}
      topic: {condition: service_completed_successfully}

  inbox:
    <<: *walpost
    command: [inbox]
    restart: on-failure:5
    ports: ["127.0.0.1:9189:9187"]
    depends_on: *prepared

volumes:
  postgres:
