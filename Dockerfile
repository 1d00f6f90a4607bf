# docker build -t weir .
# docker run --restart unless-stopped -p 7460:7460 -v weir:/var/lib/weir --name weir weir
FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -ldflags='-s -w' -o /out/usr/bin/weir ./cmd/weir \
 && install -D -m 644 /etc/ssl/certs/ca-certificates.crt /out/etc/ssl/certs/ca-certificates.crt \
 && install -d -m 1777 /out/tmp \
 && install -d -m 700 -o 7460 -g 7460 /out/var/lib/weir

FROM scratch
COPY --from=build /out /
USER 7460:7460
ENV HOME=/var/lib/weir PATH=/usr/bin
WORKDIR /var/lib/weir
VOLUME /var/lib/weir
# The last two are for --mqtt and --web, which are off unless they are given.
EXPOSE 7460 8883 8443
ENTRYPOINT ["weir"]
CMD ["up", "--listen", ":7460"]
