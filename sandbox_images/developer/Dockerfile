# What a coding agent expects to find. `../build developer` makes the same without a registry.
FROM debian:bookworm-slim
COPY packages /tmp/packages
RUN apt-get update \
    && xargs apt-get install -y --no-install-recommends </tmp/packages \
    && rm -rf /var/lib/apt/lists/* /tmp/packages
WORKDIR /workspace
CMD ["bash"]
