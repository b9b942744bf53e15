# `docker build .` compiles the engine. `scripts/release image` gives a directory of built binaries as the context.
ARG ENGINE=compiled

FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY Cargo.toml Cargo.lock ./
COPY src src
COPY benches benches
COPY tests tests
COPY scripts/release scripts/
RUN scripts/release engine

FROM scratch AS compiled
COPY --from=build /src/dist/engine /

FROM scratch AS prebuilt
COPY . /

FROM ${ENGINE} AS engine

# The image is one static binary. The CA of the cluster comes with the service account.
FROM scratch
ARG TARGETARCH
COPY --from=engine /${TARGETARCH}/evenkeel /usr/local/bin/evenkeel
LABEL org.opencontainers.image.title=evenkeel org.opencontainers.image.licenses=Apache-2.0
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/evenkeel"]
CMD ["run"]
