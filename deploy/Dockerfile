# docker build --file deploy/Dockerfile --tag roost .
# BASE needs apt, Python 3.11 or later and nats-server 2.10.27 or later. Choose one that has what your jobs need.
ARG BASE=debian:trixie-slim

FROM ${BASE} AS build
RUN apt-get update && apt-get install --yes --no-install-recommends python3-venv nats-server
COPY pyproject.toml requirements.txt README.md /source/
COPY schemas /source/schemas
COPY services /source/services
COPY clients /source/clients
RUN python3 -m venv --without-pip /opt/roost && python3 -m venv /tmp/pip \
    && /tmp/pip/bin/pip --python /opt/roost/bin/python install --constraint /source/requirements.txt /source \
    && cp /usr/sbin/nats-server /opt/roost/bin/

FROM ${BASE}
RUN apt-get update && apt-get install --yes --no-install-recommends python3 ca-certificates tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home roost && install --directory --owner roost --mode 700 /enrol
COPY --from=build /opt/roost /opt/roost
COPY deploy/roost-control deploy/roost-worker /opt/roost/bin/
ENV PATH=/opt/roost/bin:${PATH}
# A worker is started as root instead, so that it can run each job under its owner's account.
USER 10001
WORKDIR /home/roost
HEALTHCHECK --interval=5s --timeout=20s --start-period=120s CMD ["roost", "ps", "--check"]
ENTRYPOINT ["tini", "--"]
CMD ["roost-control"]
