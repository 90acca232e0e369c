# An image whose command runs under heapsip. From the top of heapsip's source:
#   make deps-portable portable
#   docker build -f examples/docker/Dockerfile -t heapsip .
#   docker run -v profiles:/profiles -p 127.0.0.1:6060:6060 heapsip YOUR_SERVER
# For arm64, give `make` ARCH=aarch64, and `docker build` --platform linux/arm64 --build-arg ARCH=aarch64.
# For a final profile after a kill of the whole container, add: -v /dev/shm/server:/ledgers -e HEAPSIP_LEDGERS=/ledgers
FROM scratch AS tarball
ARG ARCH=x86_64
ADD build/heapsip-*-linux-${ARCH}.tar.gz /

# Put your own image here, with glibc or with musl. This COPY is all that heapsip needs; to push, add curl too.
FROM debian:12-slim
COPY --from=tarball /heapsip-*/ /usr/local/
VOLUME /profiles
EXPOSE 6060
# `run` passes signals on, and stays until the final profile is written.
ENTRYPOINT ["heapsip", "run", "--out", "/profiles", "--listen", ":6060", "--"]
