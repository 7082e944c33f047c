# docker compose --file deploy/compose.yaml up --detach --scale worker=3
# docker compose --file deploy/compose.yaml exec control roost status
name: roost

services:
  control:
    image: roost
    build:
      context: ..
      dockerfile: deploy/Dockerfile
      args:
        BASE: ${ROOST_BASE:-debian:trixie-slim}
    pull_policy: never
    hostname: control
    command: [roost-control, --advertise, control]
    environment:
      ROOST_TOKEN_FILE: /enrol/token
    volumes:
      - pool:/home/roost
      - enrol:/enrol
    restart: on-failure
    stop_grace_period: 5m

  worker:
    image: roost
    pull_policy: never
    user: root
    command: [roost-worker]
    environment:
      # Under /root, where no job can read it.
      ROOST_TOKEN_FILE: /root/enrol/token
    volumes:
      - type: volume
        source: enrol
        target: /root/enrol
        read_only: true
    depends_on:
      control:
        condition: service_healthy
    restart: on-failure
    # SIGTERM lets its jobs finish. `docker compose kill --signal QUIT worker` does not wait.
    stop_grace_period: 168h

volumes:
  pool:
  enrol:
