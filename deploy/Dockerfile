# The walpost image. From the root of a clone:
#
#   docker build -f deploy/Dockerfile -t walpost .
#
# `--target package --output DIR` writes only the .deb, and `--build-context package=DIR` installs
# the .deb in DIR instead of compiling.

# Debian 12's librdkafka is too old to log in to Kafka 4 with SCRAM.
ARG BASE=debian:trixie-slim

FROM ${BASE} AS build
WORKDIR /source
COPY deploy/install-packages deploy/
RUN deploy/install-packages build
COPY . .
RUN cmake --preset release && cmake --build build/release --target package

FROM scratch AS package
COPY --from=build /source/build/release/*.deb /

FROM ${BASE}
# A fixed number lets Kubernetes see that the user is not root.
RUN --mount=type=bind,from=package,target=/package \
    apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends /package/walpost_*.deb \
    && usermod --uid 10001 walpost \
    && groupmod --gid 10001 walpost \
    && chgrp walpost /etc/walpost/pipelines \
    && apt-get clean \
    && rm -rf /var/lib/apt/lists/* /etc/walpost/walpost.ini
USER 10001:10001
ENTRYPOINT ["walpost"]
CMD ["--help"]
