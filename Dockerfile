# BUILD_IMAGE needs Rust for glibc, a C compiler, make and CA roots.
ARG BUILD_IMAGE=rust:1.95-bookworm
ARG BASE_IMAGE=scratch

FROM ${BUILD_IMAGE} AS build
WORKDIR /src
COPY . .
RUN CARGO_TARGET_DIR=/target make build \
 && install -D /target/*/release/pawl /image/usr/local/bin/pawl \
 && install -D -m 644 /etc/ssl/certs/ca-certificates.crt /image/etc/ssl/certs/ca-certificates.crt \
 && install -d -m 1777 /image/tmp

FROM ${BASE_IMAGE}
COPY --from=build /image/ /
ENV PATH=/usr/local/bin:/usr/bin:/bin
# Numeric, so that the kubelet can check runAsNonRoot.
USER 65534:65534
ENTRYPOINT ["/usr/local/bin/pawl"]
CMD ["controller"]
