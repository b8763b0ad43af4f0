# The daemon, the evaluator and the client. From the top of the checkout:
#   docker build --file deploy/image/Dockerfile --tag sandbox-observer .
# With no image registry, ./build makes `base` and `wheels` on the host and runs only the last stage.
FROM debian:bookworm-slim AS base
COPY deploy/image/packages /tmp/packages
RUN apt-get update \
    && xargs apt-get install -y --no-install-recommends </tmp/packages \
    && rm -rf /var/lib/apt/lists/* /tmp/packages

FROM base AS compiler
RUN apt-get update && apt-get install -y --no-install-recommends clang-16 gcc libbpf-dev libc6-dev
COPY . /source
RUN python3 -m venv /builder && /builder/bin/pip wheel --wheel-dir /wheels '/source[otlp]'

FROM scratch AS wheels
COPY --from=compiler /wheels /

FROM base
RUN --mount=from=wheels,target=/wheels \
    python3 -m venv /opt/sandbox-observer \
    && /opt/sandbox-observer/bin/pip install --no-cache-dir --no-index --no-deps /wheels/*.whl
ENV PATH=/opt/sandbox-observer/bin:$PATH
WORKDIR /var/lib/sandbox-observer
ENTRYPOINT ["observer"]
CMD ["--help"]
