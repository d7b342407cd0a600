# From the repository's root: docker build -f deploy/Dockerfile -t legate .

FROM golang:1.26-alpine AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -ldflags="-s -w" -o /legate ./cmd/legate

# A manifest that was written for Consul's image needs a shell and "consul" for
# its stop hook, and may count on that image's user and directories.
FROM alpine:3.22
RUN addgroup -g 1000 -S legate && adduser -u 100 -S -G legate legate \
    && mkdir -p /consul/data /consul/config && chown -R legate:legate /consul \
    && ln -s legate /usr/local/bin/consul
COPY --from=build /legate /usr/local/bin/legate
COPY deploy/docker-entrypoint.sh /usr/local/bin/docker-entrypoint.sh
USER 100:1000
VOLUME /consul/data
EXPOSE 8301 8500 8600 8600/udp
ENTRYPOINT ["docker-entrypoint.sh"]
CMD ["agent", "-dev", "-client=0.0.0.0"]
