"""The analyst recipe, on the real SQLite and libcurl."""

import contextlib
import json
import signal
import sqlite3
import subprocess
import threading

from e2e.base import BUILD, Case
from rig.replies import call, fail, say

ANSWER = json.dumps({"text": "Oslo.", "sql": "select 1", "certainty": "sure"})


class Analyst(Case):
    def setUp(self):
        super().setUp()
        self.sql("shop.db", "create table sales as select 'Oslo' as city, 7 as sold union select 'Rome', 3")

    def sql(self, name, statement):
        with contextlib.closing(sqlite3.connect(self.rig.work / name, isolation_level=None)) as db:
            return db.execute(statement).fetchall()

    def test_gives_a_typed_answer_over_tls_and_goes_on_with_its_conversation(self):
        trust = self.rig.use_tls()
        query = call("query", sql="select city from sales order by sold desc")
        busy = fail(529, "overloaded_error", "Busy", {"retry-after-ms": "1"})
        self.server.script += [busy, query, say("Oslo, I think."), say(ANSWER), say(ANSWER), say(ANSWER)]
        run = self.finish("analyst", "shop.db", "FIRST", "chats.db", "a", **trust)
        self.assertEqual((run.code, json.loads(run.out)), (0, {"answer": "Oslo.", "sql": "select 1", "sure": True}))
        self.assertEqual(self.server.requests[2].results[0]["text"], "city\nOslo\nRome\n")
        self.assertEqual(self.server.connections, 1)
        for chat, remembers in (("a", True), ("b", False)):
            self.assertEqual(self.finish("analyst", "shop.db", "Again", "chats.db", chat, **trust).code, 0)
            self.assertEqual("FIRST" in self.server.requests[-1].history, remembers)
        self.assertEqual(self.sql("chats.db", "select chat, count(*) from lines group by chat"), [("a", 8), ("b", 2)])

    def test_the_model_can_change_no_file(self):
        for statement in ("delete from sales", "vacuum into 'copy.db'", "attach 'other.db' as other"):
            self.server.script += [call("query", sql=statement), say(ANSWER)]
            self.finish("analyst", "shop.db", "Go")
            self.assertTrue(self.server.requests[-1].results[0]["is_error"], statement)
        self.assertEqual([path.name for path in self.rig.work.glob("*.db")], ["shop.db"])
        self.assertIn("Cannot open missing.db", self.finish("analyst", "missing.db", "Go").err)

    def test_ctrl_c_ends_a_silent_stream_and_an_endless_query(self):
        over = threading.Event()
        self.addCleanup(over.set)
        endless = "with recursive n(i) as (select 1 union all select i + 1 from n) select count(*) from n"
        self.server.script += [say("Hm", wire=lambda events: [*events[:2], over.wait]), call("query", sql=endless)]
        for count in (1, 2):
            run = self.start("analyst", "shop.db", "Go", "chats.db")
            self.rig.until(lambda count=count: len(self.server.requests) == count, "the request")
            if count == 2:
                self.rig.until(
                    lambda: self.sql("chats.db", "select 1 from lines where line like '%recursive%'"), "the call"
                )
            run.send(signal.SIGINT)
            self.assertEqual(run.wait().code, 130)

    def test_the_library_in_it_uses_neither_httplib_nor_openssl(self):
        self.assertNotRegex((BUILD / "mini_agent_no_http.d").read_text(), "httplib|openssl")
        symbols = subprocess.check_output(["nm", "-u", BUILD / "mini_agent_no_http.o"], text=True)
        self.assertNotRegex(symbols, "SSL|httplib|getaddrinfo")

    def test_a_missing_transport_is_a_clear_error(self):
        self.assertRegex(self.finish("store-check").out, "MINI_AGENT_NO_HTTP; set `transport`")

    def test_its_store_passes_the_checks_for_stores(self):
        run = self.finish("store-check", "sqlite", "checked.db")
        self.assertEqual(run.code, 0, run.err)
