"""The C++ in the manual of a checkout."""

import re


def _code_in(page):
    return re.findall(r"(?s)```cpp\n(.*?)```", page.read_text())


def examples_of_manual(root):
    """Each is the body of a function that has `agent` and `options`, or says that it is not."""
    pages = [page for page in sorted(root.glob("docs/*.md")) if page.name != "tutorial.md"]
    return [code for page in pages for code in _code_in(page) if not code.startswith("// A whole program")]


def whole_programs_of_manual(root):
    pages = [root / "README.md", *sorted(root.glob("docs/*.md"))]
    return [code for page in pages for code in _code_in(page) if "#include" in code and "int main(" in code]


def as_one_file(examples):
    text = '#include <poll.h>\n#include <csignal>\n#include <iostream>\n#include "mini_agent.hpp"\n'
    text += "namespace ma = mini_agent;\nextern ma::Agent agent;\nextern ma::AgentOptions options;\n"
    for number, code in enumerate(examples):
        text += code if code.startswith("// At namespace") else f"void example{number}() {{\n{code}}}\n"
    return text
