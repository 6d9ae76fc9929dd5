# `make image` builds the same image with no Docker engine, and reads its settings from the last stage.
FROM --platform=$BUILDPLATFORM golang:1.26-bookworm AS build
RUN apt-get update && apt-get install -y --no-install-recommends libcap2-bin
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETARCH
RUN packaging/stage $TARGETARCH && packaging/image/fill $TARGETARCH /image && \
    setcap cap_dac_override=p /image/usr/bin/rabbitmq-server

FROM scratch
COPY --from=build /image /
LABEL org.opencontainers.image.title=Leveret
LABEL org.opencontainers.image.source=https://github.com/leveretmq/leveret
ENV PATH=/usr/local/bin:/usr/bin
ENV HOME=/var/lib/rabbitmq
ENV LEVERET_DATA_DIR=/var/lib/rabbitmq/leveret
ENV LEVERET_RABBITMQ_CONFIG=/etc/rabbitmq
USER 999:999
VOLUME /var/lib/rabbitmq
EXPOSE 5671 5672 5679 15671 15672 15692
HEALTHCHECK --interval=10s --timeout=10s --start-period=5m CMD ["leveretctl", "--quiet", "ping"]
CMD ["rabbitmq-server"]
