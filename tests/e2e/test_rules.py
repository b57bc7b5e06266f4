import json
import unittest

from rig import rules

from .base import ROOT


class Rules(unittest.TestCase):
    def test_the_mock_judges_the_shared_requests_rightly(self):
        plain = {"model": "m", "max_tokens": 1, "messages": [{"role": "user", "content": "Hi"}]}
        cases = [json.loads(line) for line in (ROOT / "tests/rig/requests.jsonl").read_text().splitlines()]
        self.assertGreater(len(cases), 30)
        for case in cases:
            if not case["complaint"]:
                rules.check(plain | case["fields"])
                continue
            with self.assertRaisesRegex(rules.Refused, case["complaint"], msg=case["case"]):
                rules.check(plain | case["fields"])
