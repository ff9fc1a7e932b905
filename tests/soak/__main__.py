"""Starts the soak in namespaces of its own: a network with no way out, mounts, and processes.

Whatever the soak starts therefore ends with it.
"""

import os
import sys
from pathlib import Path

tests = Path(__file__).resolve().parents[1]
folders = [tests, *(tests / name for name in ("clients", "proxy", "tools"))]
os.environ["PYTHONPATH"] = os.pathsep.join(map(str, folders))
# Any user but root, as whom PostgreSQL refuses to run.
user = ["--map-user=1000", "--map-group=1000", "--keep-caps"]
namespaces = ["--net", "--mount", "--pid", "--mount-proc", "--kill-child"]
soak = [sys.executable, "-u", "-m", "soak.run", *sys.argv[1:]]
os.execvp("unshare", ["unshare", *user, *namespaces, *soak])
