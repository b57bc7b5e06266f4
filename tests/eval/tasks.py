"""Small tasks for a real model. A program judges each one."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass, field


@dataclass
class Task:
    name: str
    files: dict[str, str]
    prompts: list[str]  # each is a new process on the same session
    judge: Callable  # takes a run.Outcome
    flags: list[str] = field(default_factory=list)
    earlier: list[tuple[str, str]] = field(default_factory=list)  # roles and texts that the session begins with


def answer_has(word):
    return lambda outcome: word in outcome.answer.lower()


SUM = "def total(numbers):\n    return sum(numbers[1:])\n"
SUM_TEST = (
    "from calc import total\n\nassert total([2, 3, 4]) == 9, total([2, 3, 4])\nassert total([7]) == 7\nprint('PASS')\n"
)
INI = "[server]\nhost = alpha\nport = 80\n"
SMALL_TALK = [
    (role, f"{words} number {number}: " + "the weather is mild and nothing else has happened. " * 8)
    for number in range(6)
    for role, words in (("user", "Here is report"), ("assistant", "I have noted report"))
]

TASKS = [
    Task(
        "answer-from-a-file",
        {"note.txt": "The code word is marzipan.\n"},
        ["Read note.txt and tell me the code word."],
        answer_has("marzipan"),
    ),
    Task(
        "list-a-folder",
        {"photos/heron.png": "", "photos/notes.md": ""},
        ["List the folder photos and tell me the name of the PNG file in it."],
        answer_has("heron"),
    ),
    Task(
        "find-a-definition",
        {
            "src/net.py": "def connect():\n    pass\n",
            "src/when.py": "def parse_date(text):\n    pass\n",
            "src/ui.py": "def draw():\n    pass\n",
        },
        ["Which file in src defines the function parse_date?"],
        lambda outcome: set(re.findall(r"[\w/]+\.py", outcome.answer)) in ({"when.py"}, {"src/when.py"}),
    ),
    Task(
        "run-a-command",
        {"ticket.sh": "echo ticket $((6 * 1231))\n"},
        ["Run the command `sh ticket.sh` and tell me the number that it prints."],
        answer_has("7386"),
    ),
    Task(
        "make-a-file",
        {},
        ["Create the file hello.txt with the text: Good morning"],
        lambda outcome: outcome.read("hello.txt").strip().rstrip(".") == "Good morning",
    ),
    Task(
        "edit-a-file",
        {"app.ini": INI},
        ["Read app.ini and change the port to 8080."],
        lambda outcome: outcome.read("app.ini") == INI.replace("80", "8080"),
    ),
    Task(
        "edit-a-crlf-file",
        {"app.ini": INI.replace("\n", "\r\n")},
        ["Read app.ini and change the host to omega."],
        lambda outcome: outcome.read("app.ini") == INI.replace("\n", "\r\n").replace("alpha", "omega"),
    ),
    Task(
        "fix-a-bug",
        {"calc.py": SUM, "test_calc.py": SUM_TEST},
        ["`python3 test_calc.py` fails. Read calc.py, fix the bug in it, and run the test until it passes."],
        lambda outcome: outcome.read("test_calc.py") == SUM_TEST and outcome.passes("python3 -B test_calc.py"),
    ),
    Task(
        "go-on-after-a-resume",
        {"team.txt": "The captain is Odile.\nThe cook is Tamsin.\n"},
        ["Read team.txt and tell me who the captain is.", "And who is the cook?"],
        answer_has("tamsin"),
    ),
    Task(
        "go-on-after-a-compaction",
        {},
        ["What is the name of my ship?"],
        lambda outcome: outcome.compactions > 0 and "petrel" in outcome.answer.lower(),
        ["--context-window", "2048"],
        [
            ("user", "My ship is called Petrel. Remember that name, as I will ask for it."),
            ("assistant", "I will."),
            *SMALL_TALK,
        ],
    ),
]


def session_lines(task):
    return "".join(
        json.dumps({"id": str(i), "type": role, "data": {"content": text}}) + "\n"
        for i, (role, text) in enumerate(task.earlier)
    )
