# The service, a worker and Redis over one store. docs/containers.md shows how to make the two keys.
name: latentry

x-latentry: &latentry
  init: true
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  networks: [default, queue]
  volumes: ["store:/store"]

services:
  service:
    <<: *latentry
    build: {context: ., target: serve}
    environment:
      LATENTRY_REDIS: redis://redis:6379
      LATENTRY_API_KEY: ${LATENTRY_API_KEY:?put a long random key in .env, as docs/containers.md shows}
      LATENTRY_ADMIN_KEY: ${LATENTRY_ADMIN_KEY:?put a long random key in .env, as docs/containers.md shows}
    stop_grace_period: 30s  # requests in flight get 25, where Compose would kill after 10
    ports:
      - 127.0.0.1:8000:8000
      - 127.0.0.1:8001:8001
    depends_on:
      redis: {condition: service_started}

  worker:
    <<: *latentry
    build: {context: ., target: worker}
    environment:
      LATENTRY_REDIS: redis://redis:6379
    depends_on:
      redis: {condition: service_healthy}

  # It has no password, so it is published nowhere and sits on a network with no way out.
  redis:
    image: redis:7.2-alpine
    command: [redis-server, --appendonly, "yes"]
    restart: unless-stopped
    networks: [queue]
    volumes: ["redis:/data"]
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 5s

networks:
  queue:
    internal: true

volumes:
  store:
  redis:
