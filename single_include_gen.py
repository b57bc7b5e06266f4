#!/usr/bin/env python3
"""Joins src/ into mini_agent.hpp, by expanding each quoted #include of src/mini_agent.hpp.in once."""

from __future__ import annotations

import argparse
import re
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent
INCLUDE = re.compile(r'#include "(.+)"')
# A folder may include itself and those of a lower rank.
RANKS = {"core": 0, "os": 1, "provider": 2, "tools": 2, "session": 2, "agent": 3, "extras": 4}
RANKS |= {"net": 2, "anthropic": 2}


def commented(text: str) -> str:
    return "\n".join(f"// {line}".rstrip() for line in text.splitlines())


def check_direction(includer: str, included: str) -> None:
    upper, lower = (name.partition("/")[0] for name in (includer, included))
    if upper in RANKS and upper != lower and RANKS[lower] > RANKS[upper]:
        sys.exit(f"src/{includer} includes {included}, but {upper}/ may not depend on {lower}/")


def expand(source: Path, name: str, seen: set[str]) -> list[str]:
    """The lines of one file, after those of the files that it is the first to include."""
    is_root = not seen
    seen.add(name)
    before: list[str] = []
    own: list[str] = []
    for line in (source / name).read_text(encoding="utf-8").splitlines():
        if match := INCLUDE.fullmatch(line):
            check_direction(name, match[1])
            if match[1] not in seen:
                (own if is_root else before).extend(expand(source, match[1], seen))
        elif line != "#pragma once" and not (is_root and line.startswith("// clang-format")):
            own.append(line)
    return own if is_root else [*before, "", f"// ---- src/{name} ----", "", *own]


def generate(root: Path) -> str:
    source = root / "src"
    seen: set[str] = set()
    text = "\n".join(expand(source, "mini_agent.hpp.in", seen)) + "\n"
    if unused := {path.relative_to(source).as_posix() for path in source.rglob("*.[hc]pp")} - seen:
        sys.exit(f"src/mini_agent.hpp.in does not reach: {', '.join(sorted(unused))}")
    text = text.replace("// @LICENSE@", commented((root / "LICENSE").read_text(encoding="utf-8")))
    return re.sub(r"\n{3,}", "\n\n", text)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="write nothing, and fail if the header is stale")
    args = parser.parse_args()
    header, text = ROOT / "mini_agent.hpp", generate(ROOT)
    if header.exists() and header.read_text(encoding="utf-8") == text:
        return
    if args.check:
        sys.exit("mini_agent.hpp is stale: run `make header`")
    header.write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main()
