# A shell and the usual small tools in 2 MB. `../build tiny` makes the same without a registry.
FROM debian:bookworm-slim AS build
RUN apt-get update && apt-get install -y --no-install-recommends busybox-static
COPY populate /populate
RUN /populate /rootfs

FROM scratch
COPY --from=build /rootfs /
WORKDIR /workspace
CMD ["sh"]
