"""Prints a pin on the lowest version that pyproject.toml allows of everything that users install.

`make test-lowest` installs these, so a bound is tested as it is written and has no second copy.
"""

import re
import tomllib
from pathlib import Path

PYPROJECT = Path(__file__).parents[1] / "pyproject.toml"


def pins(text: str) -> list[str]:
    project = tomllib.loads(text)["project"]
    requirements = list(project["dependencies"])
    for extra, listed in project["optional-dependencies"].items():
        if extra != "dev":
            requirements += listed
    # A requirement without a bound promises nothing, so there is nothing to test.
    bounded = (re.fullmatch(r"([\w.-]+)>=([\d.]+)", requirement) for requirement in requirements)
    return [f"{found[1]}=={found[2]}" for found in bounded if found]


if __name__ == "__main__":
    print("\n".join(pins(PYPROJECT.read_text(encoding="utf-8"))))
