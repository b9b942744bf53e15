FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY Cargo.toml Cargo.lock ./
COPY src src
COPY benches benches
COPY tests tests
RUN cargo build --release --locked --no-default-features \
    && mkdir /image \
    && ldd target/release/evenkeel | grep -o "/[^ ]*" | xargs cp --parents --dereference --target-directory=/image

# The binary and the C library that it links to. The CA of the cluster comes with the service account.
FROM scratch
COPY --from=build /image /
COPY --from=build /src/target/release/evenkeel /usr/local/bin/evenkeel
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/evenkeel"]
CMD ["run"]
