# Three control hosts, of which any one may be lost.
# docker compose --file deploy/compose.three.yaml up --detach --scale worker=3
name: roost

x-control: &control
  image: roost
  pull_policy: never
  entrypoint:
    - tini
    - --
    - sh
    - -c
    - exec roost-control --advertise "$$(hostname)" --peers control1 control2 control3 --key /key/pool.key
  depends_on:
    key:
      condition: service_completed_successfully
  restart: on-failure
  stop_grace_period: 5m

services:
  key:
    image: roost
    build:
      context: ..
      dockerfile: deploy/Dockerfile
      args:
        BASE: ${ROOST_BASE:-debian:trixie-slim}
    pull_policy: never
    command: [sh, -c, "umask 077; test -s /enrol/pool.key || head -c 32 /dev/urandom > /enrol/pool.key"]
    healthcheck:
      disable: true
    volumes: [key:/enrol]

  control1:
    <<: *control
    hostname: control1
    environment:
      ROOST_TOKEN_FILE: /enrol/token
    volumes: [pool1:/home/roost, key:/key:ro, enrol:/enrol]

  control2:
    <<: *control
    hostname: control2
    volumes: [pool2:/home/roost, key:/key:ro]

  control3:
    <<: *control
    hostname: control3
    volumes: [pool3:/home/roost, key:/key:ro]

  worker:
    extends:
      file: compose.yaml
      service: worker
    depends_on: !override
      control1:
        condition: service_healthy
      control2:
        condition: service_started
      control3:
        condition: service_started

volumes:
  pool1:
  pool2:
  pool3:
  key:
  enrol:
