# From the top of the checkout: docker build -f deploy/Dockerfile -t tagmate .
FROM python:3.11-slim-bookworm AS build
ARG EXTRAS=data,otel,temporal
WORKDIR /source
COPY pyproject.toml requirements.txt README.md LICENSE ./
COPY src src
RUN python -m venv /opt/uv \
    && /opt/uv/bin/pip install --no-cache-dir uv \
    && python -m venv /opt/tagmate \
    && /opt/uv/bin/uv pip install --no-cache --compile-bytecode --python /opt/tagmate/bin/python \
        --constraints requirements.txt ".[$EXTRAS]"

FROM python:3.11-slim-bookworm
# Programs for connectors and for the sandbox's shell, such as "nodejs npm jq".
ARG PACKAGES=""
# shellcheck disable=SC2086
RUN apt-get update \
    && apt-get install --yes --no-install-recommends bubblewrap git openssh-client tini $PACKAGES \
    && rm -rf /var/lib/apt/lists/* \
    && groupadd --gid 10001 tagmate \
    && useradd --uid 10001 --gid 10001 --create-home --home-dir /var/lib/tagmate tagmate
COPY --from=build /opt/tagmate /opt/tagmate
ENV PATH=/opt/tagmate/bin:$PATH \
    DATA_DIR=/var/lib/tagmate/data \
    TAGMATE_HOST=0.0.0.0 \
    TAGMATE_PORT=8460 \
    TAGMATE_PUBLIC_HOST=0.0.0.0 \
    TAGMATE_MONITOR_HOST=0.0.0.0 \
    TAGMATE_MONITOR_PORT=8480 \
    TAGMATE_LOG_FORMAT=json
USER 10001:10001
WORKDIR /var/lib/tagmate
VOLUME /var/lib/tagmate
EXPOSE 8460 8470 8480
# Not /readyz, which a standby gateway rightly fails.
HEALTHCHECK --interval=30s --timeout=10s --start-period=5m CMD ["python", "-ISc", \
    "import http.client as h, os; c = h.HTTPConnection('127.0.0.1', int(os.environ['TAGMATE_MONITOR_PORT'])); c.request('GET', '/healthz'); assert c.getresponse().status == 200"]
# tini collects the processes that a sandbox or a connector leaves behind.
ENTRYPOINT ["tini", "--", "tagmate"]
CMD ["serve"]
