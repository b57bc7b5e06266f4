// No ordinary step of a file tool destroys anything.
#include "files.hpp"

TEST_CASE_FIXTURE(AnyFiles, "a file comes through read, edit and write in the form in which it was saved") {
    struct Form {
        std::string before, after, told;
    };
    const std::vector<Form> forms = {
        {"a\r\nb\r\n", "a\r\nc\r\n", "CRLF line endings"},
        {"a\rb\r", "a\rc\r", "CR line endings"},
        {"\uFEFFa\nb\n", "\uFEFFa\nc\n", "a BOM"},
        {"\uFEFFa\r\nb\r\n", "\uFEFFa\r\nc\r\n", "a BOM and CRLF"},
        {"\xFF\xFE\x61\0\r\0\n\0b\0\r\0\n\0"s, "\xFF\xFE\x61\0\r\0\n\0c\0\r\0\n\0"s, "UTF-16 and CRLF"},
        {"\xFE\xFF\0a\0\r\0b\0\r"s, "\xFE\xFF\0a\0\r\0c\0\r"s, "UTF-16 and CR "}};
    for (const Form& form : forms) {
        CAPTURE(form.told);
        CHECK(has(shown(form.before), "(2 lines)\n1: a\n2: b\n[The file is saved with " + form.told));
        CHECK(has(write("f", "a\nc\n").output, "Saved as the file was, with " + form.told));
        CHECK(dir.read("f") == form.after);
        CHECK(edited(form.before, "a\nb", "a\nc") == form.after);
        CHECK(write("f", "a\n", {{"exact", true}}).output == "Wrote 2 bytes to f");
        CHECK(dir.read("f") == "a\n");
    }
    CHECK(has(shown("a\nb\r\nc\n"), "mixed CRLF and LF line endings. Change it with edit"));
    CHECK(has(write("f", "a\nb\n").output, "now has only LF"));
    CHECK(shown("10%\r20%\ndone\n") == "File: f (2 lines)\n1: 10%\r20%\n2: done");
    CHECK(has(shown("a\rb\n"), "1: a\n2: b"));
}

TEST_CASE_FIXTURE(AnyFiles, "write does not put what read showed in place of what it could not show") {
    for (const std::string& content : {"// \x90\xDD\x92\xE8\n"s, "caf\xE9\n"s, "\xFF\xFEx\0\x3D\xD8"s}) {
        dir.write("f", content);
        CHECK(has(write("f", "// \uFFFD\n", {{"exact", true}}).output,
                  "Cannot write f: it has text that is not UTF-8"));
        CHECK(dir.read("f") == content);
        CHECK(has(write("f", "new\n").output, "now gone"));
    }
    dir.write("f", "a real \uFFFD\n");
    CHECK(!write("f", "still \uFFFD\n").is_error);

    const std::string page = shown(repeat("x", 90000));
    CHECK(has(write("f", page).output, "shown only in part"));
    CHECK(dir.read("f").size() == 90000);
}

TEST_CASE_FIXTURE(Files, "a path that only a shell would expand is refused, with the full path") {
    const TempDir own;
    const ScopedVariable home("HOME", own.path().u8string()), profile("USERPROFILE", own.path().u8string());
    for (const std::string start : {"~", "$HOME", "${HOME}"}) {
        for (const ma::ToolResult& result : {write(start + "/notes.txt", "x"), read(start + "/notes.txt")})
            CHECK((result.is_error && has(result.output, own.path().u8string() + "/notes.txt")));
    }
    for (const char* path : {"~", "~other/notes.txt", "./~/notes.txt", "a/~/b"})
        CHECK(write(path, "x").is_error);
    CHECK((*ma::confined_file_tools(dir.path()).find("write"))({{"path", "~/x"}, {"content", ""}}).is_error);
    CHECK(file_count() == 0);
    for (const char* path : {"~$draft.docx", "notes~", "$id/route.ts"}) CHECK(!write(path, "x").is_error);
}

TEST_CASE_FIXTURE(Files, "edit does not take the second byte of a character in Shift-JIS for a backslash") {
    const std::string content = "\x83\x5C\x95\x5C = dir\\file\n";
    dir.write("f", content);
    CHECK(has(edit("f", "\\", "/", {{"replace_all", true}}).output, "second byte of a character"));
    CHECK(dir.read("f") == content);
    CHECK(edited(content, "dir\\", "dir/") == "\x83\x5C\x95\x5C = dir/file\n");
    CHECK(edited("é\\ \xE9 é", "\\", "/") == "é/ \xE9 é");  // UTF-8 with a stray byte
}
