ARG GO_IMAGE=docker.io/library/golang:1.26
ARG DEBIAN_IMAGE=docker.io/library/debian:12-slim

FROM ${GO_IMAGE} AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY cmd cmd
COPY internal internal
RUN CGO_ENABLED=0 go build -trimpath -ldflags="-s -w" -o /tidemark ./cmd/tidemark

# Health checks, init containers and Testcontainers need a shell and its usual tools.
FROM ${DEBIAN_IMAGE} AS tools
RUN test -x /bin/bash-static || { apt-get update && apt-get install -y --no-install-recommends bash-static busybox-static ca-certificates; }

FROM scratch
COPY --from=tools /bin/busybox /bin/busybox
COPY --from=tools /bin/bash-static /bin/bash
COPY --from=tools /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY configs/image /usr/lib/tidemark
RUN ["/bin/bash", "/usr/lib/tidemark/install"]
COPY --from=build /tidemark /usr/bin/tidemark

ENV PATH=/usr/local/bin:/usr/bin:/bin:/opt/kafka/bin:/opt/bitnami/kafka/bin
USER 1000
WORKDIR /home/appuser
VOLUME /var/lib/kafka/data
EXPOSE 9092
HEALTHCHECK --interval=2s --start-period=60s CMD ["test", "-e", "/dev/shm/tidemark-ready"]
# There is no ENTRYPOINT, so that any command can take this one's place.
CMD ["/usr/lib/tidemark/start"]
