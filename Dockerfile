# Untested: CI has no Docker, so this file has never been built.
FROM rust:1-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo install --locked --path . --root /usr/local

FROM debian:bookworm-slim
RUN useradd --system larder && install -d -o larder -g larder /data
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /usr/local/bin/larder /usr/local/bin/
USER larder
WORKDIR /data
VOLUME /data
EXPOSE 6379
ENTRYPOINT ["larder"]
