import os

# Tests run several processes at once; a thread pool in each would only fight for the cores.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("WEARWIRE_JOBS", "1")

from hypothesis import settings

from wearwire.processes.garbage import collect_seldom

collect_seldom()
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")

pytest_plugins = ["tests.brokers", "tests.databases"]
