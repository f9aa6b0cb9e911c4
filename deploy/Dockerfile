# From the root of the repository:  docker build -f deploy/Dockerfile -t longrun .

FROM --platform=$BUILDPLATFORM node:22-trixie-slim AS console
WORKDIR /src/console
COPY console/.npmrc console/package.json console/package-lock.json ./
RUN npm ci --no-audit --no-fund
COPY proto ../proto
COPY console .
RUN npm run build

# This stage and the next are of one Debian release, since the binary is linked to its glibc.
FROM rust:1.95-trixie AS build
WORKDIR /src
COPY . .
COPY --from=console /src/api/console/dist api/console/dist
ARG TARGETARCH
RUN --mount=type=cache,target=/usr/local/cargo/registry,sharing=locked \
    --mount=type=cache,target=/src/target,id=longrun-target-$TARGETARCH,sharing=locked \
    cargo build --release --locked --package longrun --bin longrun \
    && mkdir -p /out/data \
    && strip -o /out/longrun target/release/longrun

FROM debian:trixie-slim
# Agents' commands run in bubblewrap, which must be 0.8 or newer, and see the programs that are installed here.
# Nothing needs to change its user, so no program may.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends bash bubblewrap ca-certificates python3 python3-venv tini \
    && rm -rf /var/lib/apt/lists/* \
    && find /usr -type f -perm /6000 -exec chmod ug-s {} + \
    && groupadd --gid 65532 longrun \
    && useradd --uid 65532 --gid 65532 --no-log-init --no-create-home --home-dir /tmp longrun
LABEL org.opencontainers.image.title="Longrun" \
      org.opencontainers.image.description="Runs LLM agents to the end, whatever dies on the way." \
      org.opencontainers.image.licenses="Apache-2.0"
COPY --from=build /out/longrun /usr/local/bin/longrun
COPY LICENSE /usr/share/doc/longrun/
# For SQLite. A new volume at this path takes the folder's owner.
COPY --from=build --chown=65532:65532 /out/data /data
ENV LONGRUN_DATA_DIR=/data \
    LONGRUN_LISTEN=0.0.0.0:7470
# By number, so that Kubernetes can tell that it is not root.
USER 65532:65532
EXPOSE 7470
# Commands and tool servers can leave orphans, which tini reaps.
ENTRYPOINT ["/usr/bin/tini", "-s", "--", "/usr/local/bin/longrun"]
CMD ["serve"]
