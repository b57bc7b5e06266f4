#include "files.hpp"

TEST_CASE_FIXTURE(AnyFiles, "read numbers the lines, and decodes CRLF, a BOM and UTF-16") {
    for (const std::string& content :
         {"é\n\n🙂\n"s, "é\n\n🙂"s, "\xEF\xBB\xBFé\r\n\r\n🙂\r\n"s,
          "\xFF\xFE\xE9\0\r\0\n\0\n\0\x3D\xD8\x42\xDE"s, "\xFE\xFF\0\xE9\0\n\0\n\xD8\x3D\xDE\x42"s}) {
        const std::string page = shown(content);
        CHECK(page.substr(0, page.find("\n[The file")) == "File: f (3 lines)\n1: é\n2: \n3: 🙂");
    }
    CHECK(read("f").details.dump() == R"({"path":"f","total_lines":3,"shown_lines":3,"truncated":false})");
    CHECK(shown("") == "File: f (0 lines)");
    CHECK(has(shown("caf\xE9"), "File: f (1 lines)\n1: caf\uFFFD\n[The file is not UTF-8"));
    CHECK(shown("GIF89a is a format") == "File: f (1 lines)\n1: GIF89a is a format");
    CHECK(shown("\x7F"
                "ELF\0\0"s) == "File: f (binary, 6 bytes)");
}

TEST_CASE_FIXTURE(AnyFiles, "read pages by lines and by bytes, and says where to go on") {
    std::string rows;
    for (int i = 1; i <= 30000; ++i) rows += "row" + std::to_string(i) + "\n";
    CHECK(has(shown(rows),
              "\n2000: row2000\n[truncated: showing lines 1-2000 of 30000; use offset=2001 to continue]"));
    CHECK(read("f", {{"offset", 29999}, {"limit", 5}}).output ==
          "File: f (30000 lines)\n29999: row29999\n30000: row30000");
    CHECK(read("f", {{"limit", 9000}}).details["shown_lines"] == 2000);
    CHECK(read("f", {{"offset", 30001}}).output == "offset 30001 is past the end of f (30000 lines)");
    CHECK(read("f", {{"offset", 0}}).is_error);

    const std::string page = shown(repeat("世", 100000) + "\nnext\n");
    CHECK(
        has(page,
            "世\n2: next\n[truncated: line 1 is too long and is shown in part; use offset=1 and column=1 "));
    CHECK((page.size() < 51500 && is_utf8(page)));
}

TEST_CASE_FIXTURE(AnyFiles, "paging through any file shows each line once, within the limits") {
    std::mt19937 random(4);
    for (int round = 0; round < 10; ++round) {
        std::string content;
        std::string expected;
        const std::size_t lines = 1 + random() % 2500;
        for (std::size_t line = 1; line <= lines; ++line) {
            const std::string text =
                "." + random_text(random, {"世", "ab", "🙂"}, random() % (std::size_t{2} << round % 8));
            content += text + (random() % 2 == 0 ? "\n" : "\r\n");
            expected += "\n" + std::to_string(line) + ": " + text;
        }
        dir.write("f", content);
        std::string all;
        for (std::size_t offset = 1; offset <= lines;) {
            const ma::ToolResult page = read("f", {{"offset", offset}});
            REQUIRE(page.output.size() < 51500);
            const std::string body = page.output.substr(page.output.find('\n'));
            all += body.substr(0, body.find("\n["));
            offset += page.details["shown_lines"].get<std::size_t>();
        }
        REQUIRE(all == expected);
    }
}

TEST_CASE_FIXTURE(AnyFiles, "read knows images by their bytes, and refuses those that the API would") {
    dir.write("shot.b64", tiny_png);
    dir.run("openssl base64 -d -A -in shot.b64 -out shot.txt");
    const ma::ImageBlock image = read("shot.txt").images.at(0);
    CHECK(image.media_type == "image/png");
    CHECK(image.data == tiny_png);
    const std::string png = dir.read("shot.txt");
    CHECK(has(shown(png.substr(0, 40)), "damaged"));
    CHECK(has(shown(png + std::string(4 << 20, '\0')), "5 MB"));
    // In each, @@ is the width.
    const std::vector<std::tuple<std::string, std::string, bool>> forms = {
        {"image/png", png.substr(0, 18) + "@@" + png.substr(20), true},
        {"image/jpeg", "\xFF\xD8\xFF\xE0\0\4ab\xFF\xC2\0\x0B\x08\0\1@@"s, true},
        {"image/gif", "GIF89a@@\1\0"s, false},
        {"image/webp", "RIFF\0\0\0\0WEBPVP8 \0\0\0\0\0\0\0\0\0\0@@\1\0"s, false},
        {"image/webp", "RIFF\0\0\0\0WEBPVP8L\0\0\0\0\x2F@@\0\0"s, false},
        {"image/webp", "RIFF\0\0\0\0WEBPVP8X\0\0\0\0\0\0\0\0@@\0\0\0\0"s, false}};
    for (const auto& [type, form, big_endian] : forms) {
        CHECK(has(shown(std::string(form).replace(form.find("@@"), 2, big_endian ? "\x1F\x3F" : "\x3F\x1F")),
                  type));
        CHECK(has(shown(std::string(form).replace(form.find("@@"), 2, big_endian ? "\x1F\x41" : "\x41\x1F")),
                  "8000 pixels"));
    }
}

TEST_CASE_FIXTURE(Files, "write makes folders, and takes paths literally") {
    const ma::ToolResult made = write("[x]/a b/$HOME{}", "é\r\n");
    CHECK(made.output == "Wrote 4 bytes to [x]/a b/$HOME{}");
    CHECK(made.details.dump() == R"({"path":"[x]/a b/$HOME{}","bytes_written":4,"created":true})");
    CHECK(dir.read("[x]/a b/$HOME{}") == "é\r\n");
    CHECK(write("[x]/a b/$HOME{}", "").details["created"] == false);
    CHECK(!write(repeat("n", 255), "x").is_error);
}

TEST_CASE_FIXTURE(AnyFiles, "edit replaces one exact match, and keeps the diff for the host") {
    dir.write("f", "1\n2\n3\nint a = 1;\n5\n6\n7\n");
    const ma::ToolResult result = edit("f", "a = 1", "a = $&;\nint b");
    CHECK(result.output == "Edited f:\n1 replacement, at line 4");
    CHECK(result.details ==
          Json{{"path", "f"},
               {"old_text", "a = 1"},
               {"new_text", "a = $&;\nint b"},
               {"diff", "@@ line 2\n  2\n  3\n- int a = 1;\n+ int a = $&;\n+ int b;\n  5\n  6\n"}});
    CHECK(edited("a b", "a  b", "x").find("old_text not found in f") == 0);
    CHECK(edited("aaaa", "aa", "x").find("old_text found 3 times, must be unique") == 0);
    CHECK(edited("a\nb a\r\nb", "a\nb", "x").find("old_text found 2 times, must be unique") == 0);
    CHECK(has(edited("a", "", "x"), "old_text is empty"));
    CHECK(edited("all", "all", "").empty());
    dir.write("f", "x");
    CHECK(edit("f", "x", repeat(repeat("世", 500) + "\n", 500)).details["diff"].dump().size() < 60000);
}

TEST_CASE_FIXTURE(AnyFiles, "edit keeps line endings and encodings, or refuses") {
    CHECK(edited("\xEF\xBB\xBFone\r\ntwo\r\n", "one\ntwo", "1\n1.5\r\n2") ==
          "\xEF\xBB\xBF"
          "1\r\n1.5\r\n2\r\n");
    CHECK(edited("a\r\nb\nc\r\nd", "b", "1\n2") == "a\r\n1\n2\nc\r\nd");
    CHECK(edited("a\r\nb", "b", "1\n2") == "a\r\n1\r\n2");
    CHECK(edited("a\r\nb\r\n", "\nb", "") == "a\r\n");
    CHECK(edited("a\r\nb\r\n", "a\r\nb", "c") == "c\r\n");
    CHECK(edited("a\r\nb\r\nc\r\n", "\nb\r\n", "\nB\r\n") == "a\r\nB\r\nc\r\n");
    CHECK(edited("caf\xE9 = 1", "1", "2") == "caf\xE9 = 2");
    CHECK(has(edited("caf\xE9 = 1", "1", "é"), "mix two encodings. Convert it first, as with iconv"));
    CHECK(edited("\xFF\xFEx\0\r\0\n\0"s, "x", "é\n🙂") ==
          "\xFF\xFE\xE9\0\r\0\n\0\x3D\xD8\x42\xDE\r\0\n\0"s);
    CHECK(has(edited("\xFF\xFEx\0\x3D\xD8"s, "x", "y"), "not valid UTF-16"));
    CHECK(has(edited("x\0y"s, "x", "z"), "binary"));
}

TEST_CASE_FIXTURE(AnyFiles, "an edit changes only its match") {
    std::mt19937 random(5);
    const Strings noise = {"a", "é", "\xE9", "\n", "\r\n", "\r", "\t", "\x1B", "\xEF\xBB\xBF"};
    for (int round = 0; round < 300; ++round) {
        const std::string before = "." + random_text(random, noise, random() % 40);
        const std::string after = random_text(random, noise, random() % 40);
        const std::string ending = random() % 2 == 0 ? "\n" : "\r\n";
        const auto whole = [&](const char* first, const char* second) {
            return std::string(before).append(first).append(ending).append(second).append(after);
        };
        REQUIRE(edited(whole("<old", "text>"), "<old\ntext>", "new\nwords") == whole("new", "words"));
    }
}

TEST_CASE_FIXTURE(AnyFiles,
                  "edit's search is linear in a file of repeats, and an abort leaves the file alone") {
    // A quadratic search would compare 10^12 bytes.
    const std::string content = repeat("a", 4000000) + "b";
    CHECK(edited(content, repeat("a", 500000) + "b", "") == repeat("a", 3500000));
    CHECK(has(edited(content, repeat("a", 500000), ""), "found 3500001 times"));
    ma::ToolContext context;
    context.cancel.cancel();
    CHECK(ma::edit_tool(dir.path())({{"path", "f"}, {"old_text", "b"}, {"new_text", ""}}, context).is_error);
    CHECK(dir.read("f") == content);
}

TEST_CASE_FIXTURE(AnyFiles, "a long line gives way to the others, and column gives all of it") {
    const std::string plot = "<" + repeat("世a", 40000) + ">";
    const std::string page = shown("first\n" + repeat(plot + "\ncell\n", 5) + "last");
    CHECK((has(page, "1: first\n2: <世") && has(page, "a>\n11: cell\n12: last") && page.size() < 7000));
    CHECK(has(page, "[158980 bytes of this line omitted]"));
    CHECK(has(page, "line 2 is too long and is shown in part, as are 4 more; use offset=2 and column=1 "));
    std::string all;
    for (std::size_t column = 1; column != 0;) {
        const std::string part = read("f", {{"offset", 2}, {"column", column}}).output;
        const std::size_t begin = part.find("\n2: ") + 4;
        all += part.substr(begin, part.find('\n', begin) - begin);
        column = has(part, "column=") ? std::stoul(part.substr(part.find("column=") + 7)) : 0;
    }
    CHECK(all == plot);
    CHECK(has(read("f", {{"column", 6}}).output, "past the end of line 1"));
    CHECK(has(shown(repeat("x", 30000)), repeat("x", 30000)));  // what fits is left whole
}

TEST_CASE_FIXTURE(AnyFiles, "a PDF is no text, even without a NUL") {
    CHECK(has(shown("%PDF-1.4\n1 0 obj\n"), "File: f (binary, 17 bytes)\n[It is a PDF"));
    CHECK(has(edit("f", "obj", "x").output, "binary"));
}

TEST_CASE_FIXTURE(Files, "a built-in tool refuses a parameter that it does not have, and does nothing") {
    dir.write("f", "old");
    CHECK(has(write("f", "new", {{"append", true}}).output, "append: unknown parameter"));
    CHECK(has(call("bash", {{"command", "echo new >f"}, {"cwd", "out"}}).output, "cwd: unknown parameter"));
    CHECK(dir.read("f") == "old");
}

TEST_CASE("a workspace overrides some parts, and passes on the rest") {
    struct Buffers : ma::Workspace {
        using Workspace::Workspace;
        ma::Result<std::uint64_t> read(const std::string&, const Take& take,
                                       const ma::CancelToken&) override {
            return take("unsaved"), 7;
        }
    };
    const TempDir dir;
    ma::Tools tools = ma::coding_tools(std::make_shared<Buffers>(ma::local_workspace(dir.path())));
    CHECK(!(*tools.find("edit"))({{"path", "f"}, {"old_text", "un"}, {"new_text", ""}}).is_error);
    CHECK(dir.read("f") == "saved");
    CHECK((tools.size() == 4 && tools.remove("bash") && !tools.remove("bash") && tools.size() == 3));
    CHECK(has((*ma::workspace_tools(nullptr).find("bash"))({{"command", "true"}}).output,
              "cannot run commands"));
    CHECK(ma::coding_tools({}).size() == 4);
}
