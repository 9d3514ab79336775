# One image for intake and every worker. On Linux, pip's torch carries CUDA, so it serves GPU workers too.
FROM python:3.11-bookworm AS build
ARG PIP_INDEX_URL
ARG PIP_EXTRA_INDEX_URL
RUN python -m venv /opt/hyoban
COPY . /source
RUN --mount=type=cache,target=/root/.cache/pip /opt/hyoban/bin/pip install -c /source/constraints.txt /source

FROM python:3.11-slim-bookworm
RUN useradd --uid 10001 --user-group --create-home hyoban && install -d -o hyoban -g hyoban /cache
COPY --from=build /opt/hyoban /opt/hyoban
ENV PATH=/opt/hyoban/bin:$PATH \
    PYTHONUNBUFFERED=1 \
    HF_HOME=/cache/huggingface \
    HYOBAN_CACHE_DIR=/cache/hyoban \
    HYOBAN_METRICS_ADDRESS=0.0.0.0:9464
# By number, so that Kubernetes can tell that it is not root.
USER 10001:10001
WORKDIR /home/hyoban
EXPOSE 9464
ENTRYPOINT ["hyoban"]
CMD ["--help"]
