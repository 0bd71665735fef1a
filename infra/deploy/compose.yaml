# PostgreSQL, Redis and an MLflow server, with `mvp` and a model server on demand. See docs/deployment.md.
name: mvpqa

x-mvpqa: &mvpqa
  image: mvpqa
  build:
    context: ../..
    dockerfile: infra/deploy/Dockerfile

x-client: &client
  <<: *mvpqa
  environment:
    MLFLOW_TRACKING_URI: http://mlflow:5000
    MVP_FEAST_REGISTRY: postgresql+psycopg://mvp@postgres/feast
    PGPASSWORD: ${POSTGRES_PASSWORD:?set it}
    MVP_ONLINE_STORE: redis:6379,password=${REDIS_PASSWORD:?set it}
  depends_on:
    mlflow: {condition: service_healthy}
    redis: {condition: service_started}

services:
  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: mvp
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it}
      POSTGRES_DB: mlflow
    configs:
      - {source: feast-database, target: /docker-entrypoint-initdb.d/feast.sql}
    volumes: ["postgres:/var/lib/postgresql/data"]
    ports: ["127.0.0.1:5432:5432"]
    healthcheck:
      # Over TCP, because the server that sets the databases up listens only on a socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, mvp, --dbname, feast]
      interval: 3s
      retries: 20

  redis:
    image: redis:7
    command: [redis-server, --requirepass, "${REDIS_PASSWORD:?set it}"]
    volumes: ["redis:/data"]
    ports: ["127.0.0.1:6379:6379"]

  mlflow:
    <<: *mvpqa
    command:
      - mlflow
      - server
      - --host=0.0.0.0
      - --allowed-hosts=mlflow:5000,localhost:5000,127.0.0.1:5000
      - --backend-store-uri=postgresql+psycopg://mvp@postgres/mlflow
      - --artifacts-destination=/artifacts
    environment:
      PGPASSWORD: ${POSTGRES_PASSWORD:?set it}
    volumes: ["artifacts:/artifacts"]
    ports: ["127.0.0.1:5000:5000"]
    depends_on:
      postgres: {condition: service_healthy}
    healthcheck:
      test: [CMD, wget, --quiet, --output-document=-, "http://127.0.0.1:5000/health"]
      interval: 5s
      retries: 30

  mvp:
    <<: *client
    profiles: [commands]
    entrypoint: [mvp]
    shm_size: 1gb
    volumes: ["data:/data", "${MVP_WORK:-.}:/work"]

  serve:
    <<: *client
    profiles: [serving]
    command: [mlflow, models, serve, --env-manager=local, --host=0.0.0.0, --port=5001, "--model-uri=${MVP_MODEL:-models:/sample@champion}"]
    volumes: ["data:/data"]
    ports: ["127.0.0.1:5001:5001"]

configs:
  feast-database:
    content: CREATE DATABASE feast;

volumes:
  artifacts:
  data:
  postgres:
  redis:
