# Refit with PostgreSQL and NATS on one machine. Set the four variables below in deploy/.env, then:
#   docker compose -f deploy/compose.yaml up --build --detach
#   docker compose -f deploy/compose.yaml exec -T refit refit apply -f - < rollout.yaml
name: refit

services:
  refit:
    build: {context: .., dockerfile: deploy/Dockerfile}
    command: [up, "--listen=:8470"]
    environment:
      REFIT_DATABASE_URL: postgres://refit@postgres/refit
      PGPASSWORD: ${POSTGRES_PASSWORD:?choose a password for the database}
      REFIT_NATS_URL: nats://nats:4222
      REFIT_WEB_TOKEN: ${REFIT_WEB_TOKEN:?choose at least 16 characters for the dashboard}
      KUBECONFIG: /etc/refit/kubeconfig
    user: ${KUBECONFIG_OWNER:?give the user id that can read the kubeconfig, as id -u prints it}
    volumes:
      - ${HUB_KUBECONFIG:?give the path of a kubeconfig that names no other file or program}:/etc/refit/kubeconfig:ro
    ports: ["127.0.0.1:8470:8470"]
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    restart: unless-stopped
    depends_on:
      postgres: {condition: service_healthy}
      nats: {condition: service_started}

  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: refit
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
    volumes: [postgres:/var/lib/postgresql/data]
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=refit]
      interval: 2s
      retries: 30
    restart: unless-stopped

  # It has no users, so it is not published. To take requests from outside, start it with nats.conf.
  nats:
    image: nats:2
    command: [--jetstream, --store_dir=/data]
    volumes: [nats:/data]
    restart: unless-stopped

volumes:
  postgres:
  nats:
