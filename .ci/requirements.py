"""Print requirements from pyproject.toml, one a line: those of an extra, or with `oldest` the lowest runtime ones."""

import sys
import tomllib
from pathlib import Path


def main(which: str) -> None:
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
    if which == "oldest":
        for requirement in project["dependencies"]:
            name, lowest = requirement.split(">=")
            print(f"{name}=={lowest}.*")
    else:
        print(*project["optional-dependencies"][which], sep="\n")


if __name__ == "__main__":
    main(sys.argv[1])
