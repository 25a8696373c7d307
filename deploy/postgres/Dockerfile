# PostgreSQL with wal2json, ready for logical replication. For tests and trials.
#
#   docker build -t walpost-postgres deploy/postgres
#   docker run -e POSTGRES_PASSWORD=secret -p 127.0.0.1:5432:5432 walpost-postgres
#
# POSTGRES_DB names a database to create. Further arguments go to the server.
ARG BASE=debian:bookworm-slim
FROM ${BASE}

RUN export DEBIAN_FRONTEND=noninteractive \
    && apt-get update \
    && apt-get install -y --no-install-recommends postgresql-common \
    && echo 'create_main_cluster = false' >>/etc/postgresql-common/createcluster.conf \
    && version=$(apt-cache depends postgresql | sed -n 's/.*Depends: postgresql-\([0-9]*\)$/\1/p') \
    && apt-get install -y --no-install-recommends "postgresql-$version" "postgresql-$version-wal2json" \
    && apt-get clean \
    && rm -rf /var/lib/apt/lists/* \
    && ln -s "/usr/lib/postgresql/$version/bin" /usr/lib/postgresql-bin \
    && install -d -o postgres -g postgres -m 700 /var/lib/postgresql/data \
    && install -d -o postgres -g postgres /var/run/postgresql

COPY entrypoint /usr/local/bin/entrypoint
RUN chmod 755 /usr/local/bin/entrypoint

ENV PATH=/usr/lib/postgresql-bin:/usr/local/bin:/usr/bin:/bin PGDATA=/var/lib/postgresql/data
USER postgres
EXPOSE 5432
# PostgreSQL's fast shutdown.
STOPSIGNAL SIGINT
ENTRYPOINT ["/usr/local/bin/entrypoint"]
