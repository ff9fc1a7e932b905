import sys
from pathlib import Path

from support import running


def test_every_fault_once() -> None:
    with running([sys.executable, Path(__file__).parent]) as soak:
        assert soak.wait() == 0
