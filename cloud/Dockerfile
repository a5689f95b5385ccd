# The worker and the dashboard, with torch's CPU build. Build it from the repository's root.
FROM python:3.11-slim
# LightGBM's wheel needs the system's OpenMP library.
RUN apt-get update && apt-get install -y --no-install-recommends libgomp1 \
    && rm -rf /var/lib/apt/lists/*
RUN useradd --uid 10001 --create-home wearwire \
    && install -d -o wearwire -m 700 /secrets
COPY constraints.txt /tmp/
RUN pip install --no-cache-dir --no-deps -c /tmp/constraints.txt \
    --index-url https://download.pytorch.org/whl/cpu torch
RUN --mount=target=/src pip install --no-cache-dir -c /src/constraints.txt "/src[cloud]"
USER wearwire
WORKDIR /home/wearwire
CMD ["wearwire", "worker"]
