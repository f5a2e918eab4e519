"""The command with its quick profile shrunk to seconds: ``python -m tests.experiments.tiny``."""

from dataclasses import replace

from repro.cli.main import main
from repro.experiments.profiles import PROFILES

TINY = replace(
    PROFILES["quick"],
    max_train=90,
    n_components=4,
    sizes=(1, 4),
    n_features=40,
    max_iter=6,
    longest_run=6,
)

if __name__ == "__main__":
    PROFILES["quick"] = TINY
    main()
