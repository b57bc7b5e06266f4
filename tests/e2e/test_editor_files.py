"""No habit of an editor damages a file."""

import os

from rig.replies import call, say

from .editor import Editor, EditorCase


def edit(old, new, path="f"):
    return call("edit", path=path, old_text=old, new_text=new)


class EditorFiles(EditorCase):
    def test_a_saved_file_is_changed_on_the_disk_and_keeps_its_form(self):
        editor = Editor(self)
        editor.read = lambda path: Editor.read(editor, path).removesuffix("\n")
        for form in (b"a\r\n%s\r\n", b"\xef\xbb\xbfa\n%s", b"a\r\n%s\n\n", b"a\r%s\r"):
            file = self.rig.file("f", form % b"two")
            editor.prompt(edit("two", "2"), say("Done."))
            self.assertEqual(file.read_bytes(), form % b"2")
        self.assertEqual(editor.sent("fs/write_text_file"), [])

    def test_unsaved_text_is_kept_in_the_files_form_and_so_is_the_disks_version(self):
        file = self.rig.file("f", b"\xef\xbb\xbfON-DISK\r\nx = 1\r\n")
        editor = Editor(self)
        editor.buffers["f"] = "UNSAVED\nx = 1\n"
        editor.write = lambda path, text: Editor.write(editor, path, text + "\n")
        editor.prompt(edit("1", "2"), say("Done."))
        self.assertEqual(editor.sent("fs/write_text_file")[0]["content"], "UNSAVED\nx = 2\n")
        self.assertEqual(file.read_bytes(), b"\xef\xbb\xbfUNSAVED\r\nx = 2\r\n")
        editor.close()
        self.assertEqual(self.finish("mini-agent", "--undo").code, 0)
        self.assertEqual(file.read_bytes(), b"\xef\xbb\xbfUNSAVED\r\nx = 1\r\n")
        (record,) = [path.read_text() for path in self.rig.home.rglob("records/*") if "spare" in path.read_text()]
        spare = record.split("spare\t")[1].split(":")[2]
        self.assertIn(b"ON-DISK", next(self.rig.home.rglob(spare)).read_bytes())

    def test_an_editor_that_does_not_save_keeps_each_edit_even_one_back_to_earlier_text(self):
        file = self.rig.file("f", "saved")
        editor = Editor(self)
        editor.buffers["f"] = "a b"
        editor.write = lambda path, text: editor.buffers.update({path.name: text})
        editor.prompt(edit("a", "A"), edit("A", "a"), edit("b", "B"), say("Done."))
        self.assertEqual((editor.buffers["f"], file.read_text()), ("a B", "saved"))

    def test_a_buffer_that_lags_erases_nothing_even_if_the_model_never_read_it(self):
        editor = Editor(self)
        for name, before, command in (
            ("changed", "old 1\n", "sed -i s/old/NEW/ changed"),
            ("made", None, "echo NEW 1 >made"),
        ):
            if before:
                self.rig.file(name, before)
            editor.buffers[name] = before or ""
            editor.prompt(call("bash", command=command), edit("1", "2", name), edit("2", "3", name), say("Done."))
            self.assertEqual((self.rig.work / name).read_text(), "NEW 3\n")

    def test_a_buffer_lags_behind_a_run_on_the_command_line_too(self):
        file = self.rig.file("f", "old 1\n")
        self.rig.run(edit("old", "NEW"), say("Done."), defaults=True)
        editor = Editor(self)
        editor.buffers["f"] = "old 1\n"
        editor.prompt(edit("1", "2"), say("Done."))
        self.assertEqual(file.read_text(), "NEW 2\n")

    def test_a_missing_file_is_missing_unless_a_buffer_has_text_that_was_never_saved(self):
        self.rig.file("removed", "OLD\n")
        editor = Editor(self)
        editor.buffers = {"none": "", "removed": "OLD\n", "draft": "DRAFT\n"}
        editor.prompt(call("bash", command="rm removed"), say("Done."))
        for name, is_missing in (("none", True), ("removed", True), ("unknown", True), ("draft", False)):
            editor.prompt(call("read", path=name), say("Done."))
            self.assertEqual(self.server.requests[-1].results[0].get("is_error", False), is_missing, name)

    def test_a_file_that_the_editor_refuses_is_neither_sent_nor_changed(self):
        def refuse(_):
            raise OSError("it is private")

        file = self.rig.file(".env", "KEY=SECRET\n")
        editor = Editor(self)
        editor.read = refuse
        for attempt in (call("read", path=".env"), edit("KEY=X", "", ".env"), call("write", path=".env", content="")):
            editor.prompt(attempt, say("Done."))
            self.assertIn("it is private", self.results()[0])
        self.assertNotIn("SECRET", self.server.requests[-1].history)
        self.assertEqual(file.read_text(), "KEY=SECRET\n")

    def test_a_refusal_and_unsaved_text_hold_under_the_name_of_a_link(self):
        def read(path):
            if path.name == ".env":
                raise OSError("it is private")
            return Editor.read(editor, path)

        editor = Editor(self)
        editor.read = read
        for link, target in ((".env", "inside"), ("sub/.env", "../outside")):
            self.rig.file("sub/f", "")
            (self.rig.work / link).symlink_to(self.rig.file(target, "SECRET"))
            editor.prompt(call("read", path=link), say("Done."))
            self.assertIn("it is private", self.results()[0])
        (self.rig.work / "link").symlink_to(self.rig.file("f", "1"))
        editor.buffers["link"] = "1 UNSAVED"
        editor.prompt(edit("1", "2", "link"), say("Done."))
        self.assertEqual((self.rig.work / "f").read_text(), "2 UNSAVED")

    def test_unsaved_text_does_not_replace_what_has_reached_the_disk_under_it(self):
        editor = Editor(self)
        for name in ("seen", "unseen"):
            self.rig.file(name, "1\n")
            editor.buffers[name] = "1 UNSAVED\n"
        editor.prompt(call("read", path="seen"), say("Done."))
        os.utime(self.rig.file("seen", "1 MERGED\n"), (0, 0))
        # A file's time may be a tick behind the clock.
        editor.prompt(call("bash", command="echo 1 MERGED >unseen; touch -d '1 minute' unseen"), say("Done."))
        for name in ("seen", "unseen", "unseen"):
            editor.prompt(edit("1", "2", name), say("Done."))
            self.assertIn("save it or to reload it", self.results()[0])
            self.assertEqual((self.rig.work / name).read_text(), "1 MERGED\n")
            os.utime(self.rig.work / name, (0, 0))
        editor.buffers["unseen"] = "1 MERGED\n"
        editor.prompt(edit("1", "2", "unseen"), say("Done."))
        self.assertEqual((self.rig.work / "unseen").read_text(), "2 MERGED\n")

    def test_a_write_that_was_saved_can_be_undone_although_the_editor_answered_with_an_error(self):
        def write(path, text):
            path.write_text(text)
            raise OSError("a hook has failed")

        file = self.rig.file("f", "1")
        editor = Editor(self)
        editor.buffers["f"], editor.write = "1 UNSAVED", write
        editor.prompt(edit("1", "2"), say("Done."))
        editor.close()
        self.assertEqual(self.finish("mini-agent", "--undo").code, 0)
        self.assertEqual(file.read_text(), "1 UNSAVED")

    def test_mixed_line_endings_stay_in_a_buffer_that_has_them(self):
        self.rig.file("f", b"a\r\nb\r\nc\n")
        editor = Editor(self)
        editor.buffers["f"] = "a\r\nb\r\nc\nUNSAVED 1\r\n"
        editor.prompt(edit("1", "2"), say("Done."))
        self.assertEqual(editor.buffers["f"], "a\r\nb\r\nc\nUNSAVED 2\r\n")
