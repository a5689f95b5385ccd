"""What has been sent and answered on one channel."""

import math
from collections import Counter
from dataclasses import dataclass, field

# Latencies are counted in steps of 1%, so that a run of any length takes the same memory.
_STEP = math.log(1.01)


@dataclass
class Traffic:
    """`sent`, `receipted` and `rejected` count rows, each once.

    `frame_bytes` counts each frame once; `wire_bytes` adds resends and schemas. `announced` holds
    the digests of the schemas that were sent unasked, and `warned` the kinds of warning logged.
    """

    sent: int = 0
    receipted: int = 0
    rejected: int = 0
    frames: int = 0
    lzma_frames: int = 0
    resent_frames: int = 0
    frame_bytes: int = 0
    wire_bytes: int = 0
    schema_requests: int = 0
    announced: set[bytes] = field(default_factory=set)
    warned: set[str] = field(default_factory=set)
    _latencies: Counter[int] = field(default_factory=Counter, repr=False)

    @property
    def lzma_share(self) -> float | None:
        """The share of the frames sent that went through LZMA."""
        return self.lzma_frames / self.frames if self.frames else None

    def record_latency(self, seconds: float) -> None:
        self._latencies[round(math.log(max(seconds, 1e-6)) / _STEP)] += 1

    def latency(self, quantile: float) -> float | None:
        """Seconds from a frame's first publish to its receipt."""
        left = quantile * self._latencies.total()
        for step in sorted(self._latencies):
            if (left := left - self._latencies[step]) <= 0:
                return math.exp(step * _STEP)
        return None
