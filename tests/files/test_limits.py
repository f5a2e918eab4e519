"""Past a stated limit, a small file is refused before it can take much memory."""

import subprocess
import sys

import numpy as np
import pytest

PROGRAM = """
import os, resource, sys
import sklearn.datasets
from repro.core.errors import DataError
from repro.files.read import read_table

used = int(open("/proc/self/statm").read().split()[0]) * os.sysconf("SC_PAGE_SIZE")
resource.setrlimit(resource.RLIMIT_AS, (used + 300 * 2**20,) * 2)
for path in sys.argv[1:]:
    try:
        print(len(read_table(path)), "rows")
    except DataError as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="caps the address space")
def test_limits_hold_in_little_memory(tmp_path):
    texts = {
        "row 2: a cell is longer than the limit of 10,000,000": f'a,b\n1,"{"x" * 10_000_001}"\n',
        "1 rows": f'a,b\n1,"{"x," * 5_000_000}"\n',
        "has 8,000,001 columns, and the limit is 1,000,000": "ab," * 8_000_000 + "c\n1\n",
        "row 2: the index 2,000,000,000 is above the limit": "1 1:1\n2 2000000000:1\n",
        "2 rows": "1 1:1\n2 100000000:1\n",
    }
    for n, text in enumerate(texts.values()):
        (tmp_path / str(n)).write_text(text)
    one = np.zeros(1, int)
    np.savez(tmp_path / "tall", format="coo", shape=(2 * 10**9, 2), data=one, row=one, col=one)
    expected = [*texts, "the index 1,999,999,999 is above the limit"]
    files = [tmp_path / name for name in (*map(str, range(len(texts))), "tall.npz")]
    done = subprocess.run([sys.executable, "-c", PROGRAM, *files], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    for message, line in zip(expected, done.stdout.splitlines(), strict=True):
        assert message in line
