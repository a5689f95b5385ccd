"""What an operator can choose about a worker."""

from dataclasses import dataclass

from wearwire.inference.limits import Limit


@dataclass(frozen=True)
class Settings:
    """Durations are in seconds. `wearwire worker --help` explains each setting."""

    stream: str | None = None
    positive: str | None = None
    window: int | str | None = None
    stride: int | str | None = None
    online: str = "os-elm"
    forget: bool = True
    blend: bool = True
    method: str = "bfo-cnn-gru"
    budget: int | None = None
    train: bool = True
    train_after: int = 200
    retrain_every: float | None = None
    false_alerts: float | None = None
    sensitivity: float | None = None
    alert_threshold: float | None = None
    limits: tuple[Limit, ...] = ()
    silence: float = 60
    webhook: str | None = None
    publish_risks: bool = False
    retention: float | None = None
    lease: float = 20
    gap_wait: float = 30
    seed: int = 0
