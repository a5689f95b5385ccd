# Replay of tables and recordings, compression and credentials, with no torch. Build it from the repository's root.
FROM python:3.11-slim
RUN useradd --uid 10001 --create-home wearwire \
    && install -d -o wearwire -m 700 /secrets /spool
RUN --mount=target=/src pip install --no-cache-dir -c /src/constraints.txt "/src[recordings]"
USER wearwire
WORKDIR /home/wearwire
CMD ["wearwire", "--help"]
