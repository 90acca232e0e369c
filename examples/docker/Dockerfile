# An image whose command runs under heapsip. From the top of heapsip's source:
#   docker build -f examples/docker/Dockerfile -t heapsip .
#   docker run -v profiles:/profiles -p 127.0.0.1:6060:6060 heapsip YOUR_SERVER
# For a final profile after a kill of the whole container, add: -v /dev/shm/server:/ledgers -e HEAPSIP_LEDGERS=/ledgers
FROM debian:12-slim AS build
WORKDIR /source
COPY scripts scripts
RUN scripts/deps scripts/packages-build.txt \
    && apt-get install -y --no-install-recommends dpkg-dev
COPY . .
RUN make -j"$(nproc)" BUILD=/build deb

# Put your own image here. It needs glibc, so not Alpine.
FROM debian:12-slim
COPY --from=build /build/*.deb /tmp/heapsip.deb
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates /tmp/heapsip.deb \
    && rm -rf /var/lib/apt/lists/* /tmp/heapsip.deb
VOLUME /profiles
EXPOSE 6060
# `run` passes signals on, and stays until the final profile is written.
ENTRYPOINT ["heapsip", "run", "--out", "/profiles", "--listen", ":6060", "--"]
