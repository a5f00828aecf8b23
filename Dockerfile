# `make image` builds this. Go compiles for the target on the builder's own platform.
FROM --platform=$BUILDPLATFORM golang:1.26-alpine AS build
RUN apk add --no-cache make
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH VERSION=dev
RUN --mount=type=cache,target=/root/.cache/go-build \
    CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH GOFLAGS=-trimpath make dist/plumb VERSION=$VERSION

FROM alpine:3.23
# plumb serve needs only git. The commands for a checkout fetch over SSH with ssh.
# 999 is Argo CD's user, which plugins' sidecars run as. ssh needs it to have a name.
RUN apk add --no-cache ca-certificates git openssh-client tini tzdata \
    && echo 'plumb:x:999:999::/tmp:/sbin/nologin' >> /etc/passwd
COPY --from=build /src/dist/plumb /usr/local/bin/plumb
# Plumb writes only to /tmp and its --data-dir, so the root can be read-only.
ENV HOME=/tmp
USER 999:999
EXPOSE 8080 8082
# tini reaps what git and credential plugins leave behind.
ENTRYPOINT ["/sbin/tini", "--", "plumb"]
CMD ["serve"]
