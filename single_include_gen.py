#!/usr/bin/env python3
"""Joins src/ into mini_agent.hpp, by expanding each quoted #include of src/mini_agent.hpp.in once."""

from __future__ import annotations

import argparse
import re
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent
INCLUDE = re.compile(r'#include "(.+)"')
STANDARD_INCLUDE = re.compile(r"(?m)^#include <\w+>\n")
PLATFORM = re.compile(r"os/\w+/")
# The folders that each folder may include, besides itself.
LAYERS = ["core", "os", "net", "provider", "anthropic", "workspace", "files", "tools", "session", "agent", "extras"]
MAY_INCLUDE = {name: LAYERS[:rank] for rank, name in enumerate(LAYERS)}
MAY_INCLUDE |= {
    "workspace": ["core", "os"],
    "files": ["core", "os", "workspace"],
    "tools": ["core", "os", "workspace", "files"],
    "session": ["core", "os", "files"],
}

SYSTEM_INCLUDE = r"#\s*include <(?!nlohmann/|openssl/|httplib\.h)(.*[./].*|csignal|ctime)>"
SYSTEM_CALL = r"(?<![\w>\]])::\w+\("
SYSTEM_TYPE = r"(?<!std::)\b\w+_t\b|\b(pollfd|struct stat|sockaddr\w*|addrinfo|timespec|HANDLE|SOCKET|DWORD)\b"
# For each rule: the files that it is about, what they may not hold outside comments, and why.
RULES = [
    (r"(?!os/\w+(/|\.cpp))", f"{SYSTEM_INCLUDE}|{SYSTEM_CALL}", "only the sources of os/ use the system"),
    (r"(?!os/posix/|mini_agent)", r'#include "os/posix/.*"', "the headers of a platform are its own"),
    (r"(?!os/windows/|mini_agent)", r'#include "os/windows/.*"', "the headers of a platform are its own"),
    (r"(?!os/|mini_agent)", r"\b(_WIN32|__MINGW32__|__APPLE__|__linux__)\b", "only os/ depends on the platform"),
    (r"(?!os/posix/)", r"\.string\(\)", "a path's string() may be in the code page: use to_text()"),
    (r"os/\w+\.hpp", SYSTEM_TYPE, "the headers of os/ show no system type"),
    (r"os/|net/", r"(?i)anthropic", "os/ and net/ know nothing of the Messages API"),
    (r"(?!net/)", r"#\s*include <(openssl/.*|httplib\.h)>", "only net/ uses OpenSSL and httplib"),
    (
        r"anthropic/|agent/",
        r'#include "net/(?!transport|headers|idle_pool|url).*"',
        "the network is reached by a Transport",
    ),
]


def commented(text: str) -> str:
    return "\n".join(f"// {line}".rstrip() for line in text.splitlines())


def check_line(name: str, number: int, line: str) -> None:
    """Exits if this line of a source breaks a rule of the layout."""
    code = line.partition("//")[0]
    for files, forbidden, reason in RULES:
        if re.match(files, name) and (found := re.search(forbidden, code)):
            sys.exit(f"src/{name}:{number} has {found[0]}, but {reason}")
    if included := INCLUDE.fullmatch(line):
        upper, lower = (path.partition("/")[0] for path in (name, included[1]))
        if upper in LAYERS and lower not in [upper, *MAY_INCLUDE[upper]]:
            sys.exit(f"src/{name}:{number} includes {included[1]}, but {upper}/ may not depend on {lower}/")


def expand(source: Path, name: str, seen: set[str]) -> list[str]:
    """The lines of one file, after those of the files that it is the first to include."""
    is_root = not seen
    seen.add(name)
    before: list[str] = []
    own: list[str] = []
    for number, line in enumerate((source / name).read_text(encoding="utf-8").splitlines(), 1):
        check_line(name, number, line)
        if match := INCLUDE.fullmatch(line):
            if match[1] not in seen:
                if PLATFORM.match(name) and not PLATFORM.match(match[1]):
                    sys.exit(f"src/{name} is the first to include {match[1]}, so other platforms would lack it")
                (own if is_root else before).extend(expand(source, match[1], seen))
        elif line != "#pragma once" and not (is_root and line.startswith("// clang-format")):
            own.append(line)
    if is_root:
        return own
    return [*before, "", f"// ---- src/{name} ----", "", *own]


def gather_includes(text: str) -> str:
    """Moves each #include of a standard header up to the mark before it, unless an earlier mark has it."""
    head, *parts = text.split("// @STANDARD_INCLUDES@\n")
    seen: set[str] = set()
    for part in parts:
        needed = set(STANDARD_INCLUDE.findall(part)) - seen
        seen |= needed
        head += "".join(sorted(needed)) + STANDARD_INCLUDE.sub("", part)
    return head


def generate(root: Path) -> str:
    source = root / "src"
    seen: set[str] = set()
    text = gather_includes("\n".join(expand(source, "mini_agent.hpp.in", seen)) + "\n")
    if unused := {path.relative_to(source).as_posix() for path in source.rglob("*.[hc]pp")} - seen:
        sys.exit(f"src/mini_agent.hpp.in does not reach: {', '.join(sorted(unused))}")
    text = text.replace("// @LICENSE@", commented((root / "LICENSE").read_text(encoding="utf-8")))
    # A namespace stays open from one file to the next, unless an #include or the like stands between.
    text = re.sub(r"(?m)^\}  // namespace (\S+)\n((?:\n|//.*\n)*)namespace \1 \{\n", r"\2", text)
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
