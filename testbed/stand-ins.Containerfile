# What build-images has in place of public images. It mounts the toolchain at /opt/rust.

FROM scratch AS pause
COPY pause /
ENTRYPOINT ["/pause"]

FROM scratch AS debian
ADD debian.tar /
COPY ca-certificates.crt /etc/ssl/certs/
ENV PATH=/usr/sbin:/usr/bin:/sbin:/bin

FROM debian AS rust
RUN apt-get update && apt-get install --yes --no-install-recommends gcc libc6-dev
COPY cargo /usr/local/cargo
ENV CARGO_HOME=/usr/local/cargo PATH=/opt/rust/bin:/usr/sbin:/usr/bin:/sbin:/bin

FROM debian AS prebuilt
COPY prebuilt-cargo /prebuilt/cargo
COPY nodeward /prebuilt/
ENV PATH=/prebuilt:/opt/rust/bin:/usr/sbin:/usr/bin:/sbin:/bin
