// A failure says how to succeed.
#include "files.hpp"

TEST_CASE_FIXTURE(AnyFiles, "a missing path is answered with what the nearest folder holds") {
    dir.write("src/when.py", "");
    dir.write("src/ui/draw.py", "");
    const std::string hint =
        "No such file or directory. The folder src holds, the most similar first: when.py, ui/";
    CHECK(has(read("src/where/dates.py").output, hint));
    CHECK(has(edit("src/wen.py", "a", "b").output, hint));
    CHECK(has(call("list_dir", {{"path", "src/utils"}}).output, "first: ui/, when.py"));
    CHECK(has(read("gone").output, "The folder . holds, the most similar first: src/"));
    CHECK(has(read("/made/up/src/when.py").output, "The working directory has src/when.py"));
}

TEST_CASE_FIXTURE(AnyFiles, "a missing file names its look-alike first, even in a crowd") {
    const std::map<std::string, std::string> cases = {{"9.15\u202FAM.png", "9.15 AM.png"},
                                                      {"e\u0301te\u0301", "\u00E9t\u00E9"},
                                                      {"\u304C\u304E", "\u304B\u3099\u304D\u3099"},
                                                      {"\u1112\u1161\u11AB", "\uD55C"},
                                                      {"Ivo\u2019s", "Ivo's"},
                                                      {"Main.c", "main.c"},
                                                      {"parser.cpp", "parsr.cpp"}};
    for (int i = 0; i < 50; ++i) dir.write("0-crowd-" + std::to_string(i), "");
    for (const auto& [real, given] : cases) {
        dir.write(real, "");
        // Some file systems take the two for one.
        if (!fs::exists(dir / given)) CHECK(has(read(given).output, "first: " + real + ", 0-crowd-"));
        fs::remove(dir / real);
    }
}

TEST_CASE_FIXTURE(AnyFiles, "a failed edit names the nearest match, what differs, and text that then works") {
    struct Miss {
        std::string real, given, why;
    };
    const std::vector<Miss> misses = {
        {"if (a) {\n\treturn one;\n}", "if (a) {\n    return one;\n}",
         R"(\n\treturn one;\n}" where old_text has)"},
        {"  first();\n  second();", "    first();\n    second();", R"(old_text has "    first)"},
        {"total = 1  \nnext = 2", "total = 1\nnext = 2", R"(= 1  \nnext = 2" where)"},
        {"total = 1 ", "total = 1\n", R"(= 1 " where)"},
        {"Press \u201Csave\u201D now.", "Press \"save\" now.", "\\u201csave"},
        {"user\u200Bname = x", "username = x", "user\\u200bname"},
        {"alpha();\nbeta();", "101: alpha();\n102: beta();", R"(old_text has "101: alpha)"},
        {"int width = measure(box);", "long width = measure(box);", R"(file has "int width)"},
        {"calculate_total", "calcualte_total", "calcualte"},
        {"open(path);\nlog(here);\nclose(path);", "open(path);\nclose(path);", R"(\nlog(here))"},
        {"open(path);\nclose(path);", "open(path);\nlog();\nclose(path);", R"(\nlog())"},
        {"設定を読み込む関数です", "設定を書き込む関数です", "\\u8aad"},
        {repeat("step(one);\n", 60) + "end(two);", repeat("step(one);\n", 60) + "end(three);",
         R"(end(two);" where)"}};
    for (const char* ending : {"\n", "\r\n", "\r"}) {
        for (const Miss& miss : misses) {
            std::string content;
            for (const char c : repeat("// filler\n", 100) + miss.real + "\n// filler\n")
                content += c == '\n' ? ending : std::string(1, c);
            const std::string said = edited(content, miss.given, "x");
            CAPTURE(said);
            CHECK(said.find("old_text not found in f. The nearest match is at line 101.") == 0);
            CHECK(has(said, miss.why));
            CHECK(said.substr(said.find("is:\n") + 4) == miss.real);
            CHECK(!edit("f", miss.real, "x").is_error);
        }
    }
    CHECK(has(edited("nothing alike", "zebra crossing", "x"), "Nothing in the file is close"));
    CHECK(has(edited("name = caf\xE9;", "name = caf\uFFFD;", "x"), "iconv"));
}

TEST_CASE_FIXTURE(AnyFiles, "any failed edit gives a bounded error in UTF-8") {
    std::mt19937 random(7);
    const Strings pieces = {"a", "b", "ab", " ", "\t", "\n", "\r\n", "\r", "é", "\xE9", "\u200B", "1: ", "}"};
    for (int round = 0; round < 600; ++round) {
        dir.write("f", random_text(random, pieces, random() % 60));
        const ma::ToolResult result = edit("f", random_text(random, pieces, 1 + random() % 8), "x");
        REQUIRE_MESSAGE(!has(result.output, "Tool execution error"), result.output);
        REQUIRE(is_utf8(result.output));
    }
    const std::string said = edited(repeat("ab ", 1000000), repeat("ab ", 30000) + "c", "x");
    CHECK((has(said, "nearest match") && said.size() < 10000));
}

TEST_CASE_FIXTURE(AnyFiles, "repeated matches are listed by line, and replace_all replaces them") {
    CHECK(
        has(edited("x\n\nx\nx x\n", "x", "y"), "found 4 times, must be unique. It is at lines 1, 3, 4, 4."));
    CHECK(has(edited(repeat("x\n", 500), "x", "y"), "19, 20 and more"));
    dir.write("f", "aaaaa\r\nkeep\naa\n");
    const ma::ToolResult all = edit("f", "aa", "aa\nb", {{"replace_all", true}});
    CHECK(dir.read("f") == "aa\r\nbaa\r\nba\r\nkeep\naa\nb\n");
    CHECK(has(all.output, "3 replacements, at lines 1, 1, 3"));
    CHECK(all.details["replacements"] == 3);
    dir.write("f", repeat("a", 1000000));  // one long line must not be searched again for each match
    edit("f", "a", "b", {{"replace_all", true}});
    CHECK(dir.read("f") == repeat("b", 1000000));
}

TEST_CASE_FIXTURE(AnyFiles, "an edit that changes nothing is an error") {
    CHECK(has(edited("a = 1\n", "a = 1", "a = 1"), "Nothing was changed in f"));
    CHECK(has(edited("a\r\nb\r\n", "a\r\nb", "a\nb"), "Nothing was changed in f"));
}

TEST_CASE_FIXTURE(Files, "a preview shows every change or the error, and changes nothing") {
    const std::string content = "one\r\n" + repeat("same\r\n", 9) + "two\r\n";
    dir.write("f", content);
    const ma::Tool writer = ma::write_tool(dir.path()).wrap([](const Json&, const auto&) { return ""; });
    CHECK(must(writer.preview({{"path", "f"}, {"content", "1\n" + repeat("same\n", 9) + "two\n3\n"}})) ==
          "@@ line 1\n- one\n+ 1\n  same\n  same\n@@ line 10\n  same\n  two\n+ 3\n");
    CHECK(must(writer.preview({{"path", "new/g"}, {"content", "x"}})) == "@@ line 1\n+ x\n");
    const ma::Tool editor = ma::edit_tool(dir.path());
    CHECK(has(
        must(editor.preview({{"path", "f"}, {"old_text", "two"}, {"new_text", repeat("n\n", 99) + "end"}})),
        "- two\n" + repeat("+ n\n", 99) + "+ end\n"));
    CHECK(has(editor.preview({{"path", "f"}, {"old_text", "zebra"}, {"new_text", ""}}).error().message,
              "not found"));
    CHECK(must(ma::bash_tool(dir.path()).preview({{"command", "touch ran"}})).empty());
    CHECK((dir.read("f") == content && file_count() == 1));
}

TEST_CASE_FIXTURE(Files, "applying any preview to the old lines gives the new ones") {
    std::mt19937 random(8);
    for (int round = 0; round < 300; ++round) {
        const auto draw = [&] {
            return random_text(random, {"a\n", "a\n", "b\n", "c\n"}, random() % (round < 299 ? 25 : 9000));
        };
        const std::string before = draw();
        const std::string after = draw();
        dir.write("f", before);
        std::istringstream diff(
            must(ma::write_tool(dir.path()).preview({{"path", "f"}, {"content", after}})));
        std::string applied;
        std::size_t at = 0;
        for (std::string row; std::getline(diff, row);) {
            while (row[0] == '@' && at < 2 * (std::stoul(row.substr(8)) - 1)) applied += before[at++];
            if (row[0] == ' ' || row[0] == '-') REQUIRE(before.at(std::exchange(at, at + 2)) == row[2]);
            if (row[0] == ' ' || row[0] == '+') applied += row.substr(2) + "\n";
        }
        REQUIRE(applied + before.substr(at) == after);
    }
}

TEST_CASE("a host gives its own tool a preview, which an approval shows and an abort ends") {
    Strings shown;
    Rig rig([&](ma::AgentOptions& options) {
        const ma::Tool echo = *options.tools.find("echo");
        options.tools.add(echo.with_preview([&](const EchoArgs& args, const ma::ToolContext& context) {
            if (args.text == "slow") rig.agent.abort(), context.cancel.wait_for(24h);
            return "Would say " + args.text;
        }));
        CHECK(must(echo.with_preview([](const Json& input, const ma::ToolContext&) { return input.dump(); })
                       .preview({{"text", "a"}})) == R"({"text":"a"})");
        options.approve = [&](const ma::Approval& approval) {
            shown.push_back(must(approval.preview())), approval.allow();
        };
    });
    rig.model->reply({echo("a"), echo("slow")});
    CHECK(rig.agent.prompt("Go").reason == ma::EndReason::aborted);
    CHECK((shown.at(0) == "Would say a" && rig.echoed == Strings{"a"}));
}

TEST_CASE("an error gives the largest offset as the model wrote it") {
    const TempDir dir;
    dir.write("f", "one");
    CHECK(has(ma::read_tool(dir.path())({{"path", "f"}, {"offset", UINT64_MAX}}).output,
              "offset 18446744073709551615 is"));
}
