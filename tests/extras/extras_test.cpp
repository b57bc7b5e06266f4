#include "../support/support.hpp"

static Strings sections_named(const fs::path& directory, const std::string& name) {
    Strings texts;
    for (const ma::ContextSection& section : ma::gather_project_context(directory)) {
        if (section.name == name) texts.push_back(section.text);
    }
    return texts;
}

TEST_CASE("list_dir sorts, marks folders and is bounded") {
    const TempDir dir;
    for (const char* name : {"a", ".hidden", "c"}) dir.write(name, "");
    fs::create_directory(dir / "b");
    for (int i = 0; i < 2500; ++i) dir.write("many/" + std::to_string(i), "");
    const ma::Tool tool = ma::list_dir_tool(dir.path());
    CHECK(tool(Json::object()).output == "Directory: . (5 entries)\n.hidden\na\nb/\nc\nmany/");
    CHECK(has(tool({{"path", "many"}}).output, "[truncated: showing 2000 of 2500 entries]"));
    CHECK(tool({{"path", "a"}}).is_error);
    CHECK(sections_named(dir.path(), "tree").at(0).size() < 200);
}

TEST_CASE("rule files are read from the repository's root down, as people save them") {
    const TempDir dir;
    dir.write("AGENTS.md", "outside");
    dir.write("repo/.git/none", "");
    dir.write("repo/AGENTS.md", "\xEF\xBB\xBFroot\r\nrules\r\n");
    dir.write("repo/CLAUDE.md", "second choice");
    dir.write("repo/a/CLAUDE.md", "\xFF\xFE\xE9\0\r\0\n\0x\0"s);
    fs::create_directories(dir / "repo/a/b/AGENTS.md");
    CHECK(sections_named(dir / "repo/a/b", "rules") == Strings{"root\nrules", "é\nx"});
    dir.write("plain/AGENTS.md", repeat("世", 1000000));
    const Strings alone = sections_named(dir / "plain", "rules");
    REQUIRE(alone.size() == 1);
    CHECK((alone[0].size() < 33000 && is_utf8(alone[0])));
}

TEST_CASE("memory, skills, README, tree and environment are gathered without a repository") {
    const TempDir dir;
    dir.write("MEMORY.md", "remember");
    dir.write("README.md", "read me");
    dir.write("skills/a/SKILL.md",
              "---\r\nname: \"deploy\"\r\ndescription: >\r\n  Ships it\r\n  safely\r\n---\r\nBODY");
    dir.write("skills/b/SKILL.md", "no front matter");
    CHECK(sections_named(dir.path(), "memory") == Strings{"remember"});
    CHECK(sections_named(dir.path(), "readme") == Strings{"read me"});
    const std::string skills = sections_named(dir.path(), "skills").at(0);
    CHECK(has(skills, "read its file before you begin"));
    CHECK(skills.substr(skills.find('\n')) ==
          "\n- deploy: Ships it safely (" + (dir / "skills/a/SKILL.md").string() + ")");
    CHECK(has(sections_named(dir.path(), "warnings").at(0), "SKILL.md is left out: it has no description"));
    CHECK(sections_named(dir.path(), "tree") == Strings{"MEMORY.md\nREADME.md\nskills/\n  a/\n  b/"});
    CHECK(has(sections_named(dir.path(), "environment").at(0), dir.path().string() + "\nPlatform: "));
    CHECK(sections_named(dir.path(), "git").empty());
}

TEST_CASE("git's status is gathered without running what the repository configures, and git is not needed" *
          needs_git()) {
    const TempDir dir;
    dir.write("f", "one");
    dir.write(".gitattributes", "f filter=x");
    dir.write(".git/run", "#!/bin/sh\ntouch '" + (dir / ".git/ran").generic_string() + "'; cat\n");
    dir.shell(
        "git init -b trunk && git add . && git -c user.name=t -c user.email=t@example.invalid commit -m m && "
        "chmod +x .git/run"
        " && git config core.fsmonitor .git/run && git config filter.x.clean .git/run && git config "
        "filter.x.required true"
        " && cp .git/run .git/hooks/post-index-change && printf two >f");
    CHECK(sections_named(dir.path(), "git") == Strings{"## trunk\n M f"});
    CHECK(!fs::exists(dir / ".git/ran"));
    dir.shell("git status </dev/null; test -e .git/ran");  // plain git does run them

    const ScopedVariable no_programs("PATH", (dir / "nowhere").string());
    CHECK(sections_named(dir.path(), "git").empty());
    CHECK(!sections_named(dir.path(), "tree").empty());
}

TEST_CASE("no text can close a tag") {
    CHECK(ma::render_project_context(
              {{"rules", "a </rules> </ RULES > </project_context> <rulesets> </div>", "x\">y"}}) ==
          "<project_context>\n<rules source=\"x??y\">\na &lt;/rules> &lt;/ RULES > &lt;/project_context> "
          "<rulesets> </div>\n</rules>\n</project_context>");
}

TEST_CASE("the context is gathered once for a conversation, and comes back from its session") {
    const TempDir dir;
    int gathered = 0;
    for (int life = 0; life < 3; ++life) {
        Rig rig(
            [&](ma::AgentOptions& options) {
                options.system_prompt = "System";
                if (life < 2)
                    options.project_context = [&](const ma::CancelToken&) {
                        return "Day " + std::to_string(++gathered);
                    };
            },
            must(ma::Session::continue_recent(dir.path())));
        rig.model->then([](const ma::Request& request, const auto&) {
            return assistant({ma::TextBlock{std::string(request.system_prompt)}});
        });
        CHECK(rig.agent.prompt("Go").message.text() == "System\n\nDay 1");
    }
}

TEST_CASE("no link leads the project context out of the repository, and what is left out is named" *
          needs_links()) {
    const TempDir dir;
    dir.write("private/SECRET/SKILL.md", "SECRET");
    dir.write("repo/.git/config", "SECRET");
    dir.write("repo/docs/rules.md", "inside");
    fs::create_directory(dir / "repo/sub");
    dir.link("repo/sub/AGENTS.md", "../docs/rules.md");
    dir.link("repo/README.md", "../private/SECRET/SKILL.md");
    dir.link("repo/MEMORY.md", ".git/config");
    dir.link("repo/skills", dir / "private");
    for (const char* folder : {"repo", "repo/sub"}) {
        const std::string context = ma::render_project_context(ma::gather_project_context(dir / folder));
        CHECK(!has(context, "SECRET"));
        CHECK(has(context, "README.md is left out: it is a link out of the project"));
    }
    CHECK(sections_named(dir / "repo/sub", "rules") == Strings{"inside"});
}

TEST_CASE("CR endings and a stray NUL cost no rule or skill, and a long README gives only its opening") {
    const TempDir dir;
    dir.write("AGENTS.md", "one\0\rtwo\r"s);
    dir.write("skills/a/SKILL.md", "---\rname: deploy\rdescription: Ships it\r---\r");
    dir.write("README.md",
              repeat("[![badge](b.svg)](link)\n", 60) + "What it is.\n" + repeat("More words.\n", 2000));
    dir.write("MEMORY.md", "\x89\xFF\0\xFE\xFA"s);
    CHECK(sections_named(dir.path(), "rules") == Strings{"one\ntwo"});
    CHECK(has(sections_named(dir.path(), "skills").at(0), "deploy: Ships it"));
    CHECK(has(sections_named(dir.path(), "warnings").at(0), "MEMORY.md is left out: it is not text"));
    const std::string readme = sections_named(dir.path(), "readme").at(0);
    CHECK((readme.find("What it is.") == 0 && readme.size() < 1100));
}

TEST_CASE("the model is told once when the folder or the rules are no longer those of the saved context") {
    const TempDir dir;
    dir.write("one/AGENTS.md", "Use <tree> tabs.");
    dir.write("two/AGENTS.md", "Use <tree> tabs.");
    std::string note;
    Rig rig([&](ma::AgentOptions& options) {
        options.project_context = [&](const ma::CancelToken&) {
            return ma::render_project_context(ma::gather_project_context(dir / "one"));
        };
        options.before_turn = [&](ma::Turn& turn) { turn.add(note); };
    });
    const auto tell = [&](const char* folder) {
        note = ma::project_context_update(rig.agent.session(), dir / folder);
        rig.model->say("Ok.");
        REQUIRE(rig.agent.prompt("Go"));
        CHECK(ma::project_context_update(rig.agent.session(), dir / folder).empty());
        return note;
    };
    CHECK(tell("one").empty());
    dir.write("one/new-file", "");
    CHECK(tell("one").empty());
    const std::string moved = tell("two");
    CHECK((has(moved, "now " + (dir / "two").string()) && !has(moved, "tabs")));
    CHECK(has(tell("one"), "again that of the system prompt"));
    dir.write("one/AGENTS.md", "Use spaces.");
    CHECK(has(tell("one"), "Use spaces."));
    for (int summaries = 0; summaries < 2; ++summaries) {
        for (int i = 0; i < 3; ++i) CHECK(tell("one").empty());
        rig.model->say("SUM");
        CHECK((rig.agent.compact() && has(rig.agent.messages().at(0).text(), "Use spaces.")));
    }
    must(rig.agent.replace_messages({}));
    CHECK(has(tell("one"), "Use spaces."));
    fs::remove(dir / "one/AGENTS.md");
    CHECK(has(tell("one"), "no longer apply"));
}

TEST_CASE("an attachment is text however it was saved, or an image, or an error") {
    for (const std::string& bytes : {"é\nx"s, "\xEF\xBB\xBFé\nx\n"s, "é\rx\r"s, "\xFF\xFE\xE9\0\n\0x\0"s})
        CHECK(must(ma::attachment("a.txt", bytes)).get_if<ma::TextBlock>()->text ==
              "<file name=\"a.txt\">\né\nx\n</file>");
    const std::string gif = "GIF89a\1\0\1\0\0\0\0;"s;
    CHECK(must(ma::attachment("a", gif)).get_if<ma::ImageBlock>()->media_type == "image/gif");
    CHECK(has(ma::attachment("a", "\x89PNG\r\n\x1A\n\0"s).error().message,
              "a begins like an image, but is damaged"));
    CHECK(has(ma::attachment("a", "\x7F\0\0"s).error().message, "a is binary"));
}

TEST_CASE("skills are found where repositories keep them, once each, and at home only if asked" *
          needs_links()) {
    const TempDir dir, home;
    const ScopedVariable variable("HOME", home.path().u8string()),
        profile("USERPROFILE", home.path().u8string());
    dir.write(".git/HEAD", "");
    dir.write("sub/.agents/skills/ship/SKILL.md", "---\ndescription: NEAREST\n---");
    dir.write(".agents/skills/ship/SKILL.md", "---\ndescription: FARTHER\n---");
    dir.write(".claude/skills/test/SKILL.md", "---\ndescription: Tests\n---");
    dir.link(".agents/skills/other-name", "../../.claude/skills/test");
    home.write(".claude/skills/mine/SKILL.md", "---\ndescription: MINE\n---");
    home.write(".agents/skills/ship/SKILL.md", "---\ndescription: FARTHER\n---");
    for (const bool at_home : {false, true}) {
        const std::string context =
            ma::render_project_context(ma::gather_project_context(dir / "sub", {}, at_home));
        CHECK((has(context, "ship: NEAREST") && !has(context, "FARTHER") && has(context, "MINE") == at_home));
        CHECK((has(context, ": Tests") && context.find(": Tests") == context.rfind(": Tests")));
    }
    for (const char* file : {".git/HEAD", "notes/f"}) home.write(file, "");
    CHECK(sections_named(home / "notes", "skills").empty());
}

TEST_CASE("a skill for the user alone is not offered, and nor is a farther one of its name") {
    const TempDir dir;
    dir.write(".git/HEAD", "");
    dir.write("skills/ship/SKILL.md", "---\ndescription: FARTHER\n---");
    for (const std::string value : {"true", "True # why", "'yes'", "false"}) {
        dir.write("sub/skills/ship/SKILL.md",
                  "---\ndescription: Ships\ndisable-model-invocation: " + value + "\n---");
        CHECK_MESSAGE(sections_named(dir / "sub", "skills").size() == (value == "false" ? 1 : 0), value);
    }
    CHECK(has(sections_named(dir / "sub", "warnings").at(0), "has the same name"));
}

TEST_CASE("skills are found in categories, and at home behind a link" * needs_links()) {
    const TempDir dir;
    const ScopedVariable home("HOME", (dir / "home").u8string());
    const ScopedVariable profile("USERPROFILE", (dir / "home").u8string());
    dir.write("work/skills/ops/cloud/ship/SKILL.md", "---\ndescription: DEEP\n---");
    dir.write("work/skills/ops/cloud/ship/examples/SKILL.md", "---\ndescription: EXAMPLE\n---");
    dir.link("work/skills/loop", ".");
    dir.write("elsewhere/all/one/SKILL.md", "---\ndescription: ONE\n---");
    dir.write("elsewhere/two/SKILL.md", "---\ndescription: TWO\n---");
    dir.write("home/.agents/skills/README", "");
    fs::create_directories(dir / "home/.claude");
    dir.link("home/.claude/skills", dir / "elsewhere/all");
    dir.link("home/.agents/skills/two", dir / "elsewhere/two");
    const std::string context =
        ma::render_project_context(ma::gather_project_context(dir / "work", {}, true));
    for (const char* skill : {"ship: DEEP", "one: ONE", "two: TWO"})
        CHECK_MESSAGE(has(context, skill), skill);
    CHECK(!has(context, "EXAMPLE"));
}

TEST_CASE("the rules in .claude hold for the whole project, beside the others") {
    const TempDir dir;
    dir.write(".git/HEAD", "");
    dir.write(".claude/CLAUDE.md", "Claude's");
    dir.write("sub/f", "");
    CHECK(sections_named(dir / "sub", "rules") == Strings{"Claude's"});
    dir.write("AGENTS.md", "Everyone's");
    CHECK(sections_named(dir / "sub", "rules") == Strings{"Claude's", "Everyone's"});
    dir.write(".claude/CLAUDE.md", "Everyone's");
    CHECK(sections_named(dir / "sub", "rules") == Strings{"Everyone's"});
}

TEST_CASE(
    "a rule file in another encoding gets a warning, and one that is cut inside a character none for that") {
    const TempDir dir;
    dir.write("AGENTS.md", repeat("世", 100000));
    dir.write("README.md", "caf\xE9");
    CHECK(!has(sections_named(dir.path(), "warnings").at(0), "UTF-8"));
    for (const std::string& bytes : {"\xCD\xE5 \xF2\xF0\xEE\xE3\xE0\xE9"s, "N\0o\0"s}) {
        dir.write("AGENTS.md", bytes);
        CHECK(has(sections_named(dir.path(), "warnings").at(0), "AGENTS.md is not UTF-8"));
    }
}

TEST_CASE("a description is kept whole in any of YAML's usual forms") {
    const TempDir dir;
    for (const char* form :
         {" It's \"for\": this", " \"It's \\\"for\\\": this\"", " 'It''s \"for\":\n  this' # it's why",
          " >-\n  It's \"for\":\n\n  this", " | # why\n\tIt's \"for\":\n\tthis", "\n  It's \"for\":\n  this",
          "\n  >-\n  It's \"for\": this", " \"It\\x27s \\u0022f\\\n  or\\U00000022:\\\n  \\ this\"",
          " 'It''s \"for\":\nthis'\n# why"}) {
        dir.write("skills/a/SKILL.md", "---\nmetadata:\n  description: no\ndescription:"s + form +
                                           "\nname: a # as its folder\n---\n");
        CHECK_MESSAGE(has(sections_named(dir.path(), "skills").at(0), "- a: It's \"for\": this ("), form);
    }
    dir.write("skills/a/SKILL.md", "---\nname: a\nstray\ndescription: \"\\ud83d\\ude80 \\U0001F680\"\n---");
    CHECK(has(sections_named(dir.path(), "skills").at(0), "- a: 🚀 🚀 ("));
    for (int i = 100; i < 200; ++i)
        dir.write("skills/s" + std::to_string(i) + "/SKILL.md",
                  "---\ndescription: " + repeat("世", 1021) + "END\n---");
    const std::string skills = sections_named(dir.path(), "skills").at(0);
    CHECK((has(skills, "s160: " + repeat("世", 1021) + "END") && !has(skills, "s199")));
    CHECK(has(sections_named(dir.path(), "warnings").at(0), "no room for more skills"));
}

TEST_CASE("half a surrogate pair in a description harms nothing around it") {
    const TempDir dir;
    dir.write("skills/a/SKILL.md", "---\ndescription: \"Cut \\Ud83d\n---");
    dir.write("skills/b/SKILL.md", "---\ndescription: \"\\ud83d\\u0041fter\"\n---");
    const std::string context = ma::render_project_context(ma::gather_project_context(dir.path()));
    CHECK((has(context, "- a: Cut ") && has(context, "After (")));
    CHECK_NOTHROW(static_cast<void>(Json(context).dump()));  // it is UTF-8
}

TEST_CASE("rule files below are named, with git or without, and one that is cut gets a warning") {
    const TempDir dir;
    dir.write("AGENTS.md", repeat("- A rule.\n", 4000));
    for (const char* path : {"a/b/c/d/AGENTS.md", "web/CLAUDE.md", "node_modules/x/AGENTS.md"})
        dir.write(path, "Rule");
    dir.write(".gitignore", "node_modules\nd");
    SUBCASE("without") {}
    SUBCASE("with") {
        if (needs_git().is_met) dir.shell("git init && git add web");
    }
    const std::string below = sections_named(dir.path(), "rules_below").at(0);
    CHECK(
        (has(below, "\na/b/c/d/AGENTS.md") && has(below, "\nweb/CLAUDE.md") && !has(below, "node_modules")));
    CHECK(below.find("web/") == below.rfind("web/"));
    CHECK(has(sections_named(dir.path(), "warnings").at(0), "AGENTS.md is cut after 32768 bytes"));
}

TEST_CASE("an update names a rule file that has appeared below, and warns of one that is now cut") {
    const TempDir dir;
    dir.write("old/AGENTS.md", "Rule");
    Rig rig([&](ma::AgentOptions& options) {
        options.project_context = [&](const ma::CancelToken&) {
            return ma::render_project_context(ma::gather_project_context(dir.path()));
        };
        options.before_turn = [&](ma::Turn& turn) {
            turn.add(ma::project_context_update(turn.session, dir.path()));
        };
    });
    rig.model->say("One").say("Two");
    CHECK((rig.agent.prompt("Go") && rig.agent.messages().size() == 2));
    dir.write("new/AGENTS.md", "Rule");
    dir.write("AGENTS.md", repeat("- A rule.\n", 4000));
    CHECK((rig.agent.prompt("More") && has(rig.model->last_messages().back().text(), "new/AGENTS.md")));
    CHECK(has(rig.all<ma::Warning>().at(0).message, "AGENTS.md is cut"));
}

namespace {

// An agent that gathers the context of `dir`, and is told of its changes with each prompt.
struct Updated {
    // The note that goes with the next prompt, or "".
    std::string next_note() {
        rig.model->say("Ok.");
        REQUIRE(rig.agent.prompt("Go"));
        const ma::Message last = rig.model->last_messages().back();
        return last.author == ma::Author::hook ? last.text() : "";
    }

    const TempDir dir;
    const TempDir home;
    const ScopedVariable variable{"HOME", home.path().u8string()};
    const ScopedVariable profile{"USERPROFILE", home.path().u8string()};
    std::function<void()> before_update = [] {};
    Rig rig{[this](ma::AgentOptions& options) {
        options.project_context = [this](const ma::CancelToken& cancel) {
            return ma::render_project_context(ma::gather_project_context(dir.path(), cancel, true));
        };
        options.before_turn = [this](ma::Turn& turn) {
            before_update();
            turn.add(ma::project_context_update(turn.session, dir.path(), turn.cancel));
        };
    }};
};

}  // namespace

TEST_CASE_FIXTURE(Updated, "an update names another git branch, and no mere commit" * needs_git()) {
    const std::string commit = "git -c user.name=t -c user.email=t@example.invalid commit --allow-empty -m m";
    dir.shell("git init -b trunk");
    CHECK(next_note().empty());
    dir.shell(commit);
    CHECK(next_note().empty());
    dir.shell("git checkout -b fix/login");
    CHECK(has(next_note(), "The git branch is now fix/login, and no longer trunk."));
    CHECK(next_note().empty());
    dir.shell("git checkout --detach");
    CHECK(has(next_note(), "is now HEAD (no branch)"));
}

TEST_CASE_FIXTURE(Updated, "an update names the skills that have come and gone, and no others") {
    home.write(".agents/skills/mine/SKILL.md", "---\ndescription: MINE\n---");
    dir.write("skills/stays/SKILL.md", "---\ndescription: STAYS <tree>\n---");
    dir.write("skills/ship/SKILL.md", "---\ndescription: SHIPS\n---");
    CHECK(next_note().empty());
    CHECK(next_note().empty());
    dir.write("skills/ship/SKILL.md", "---\ndescription: SHIPS\ndisable-model-invocation: true\n---");
    dir.write("skills/new/SKILL.md", "---\ndescription: NEW\n---");
    const std::string note = next_note();
    CHECK(has(note, "no longer hold:\n- ship: SHIPS"));
    CHECK(has(note, "its folder.\n- new: NEW"));
    CHECK(!has(note, "STAYS"));
    CHECK(!has(note, "MINE"));
}

TEST_CASE_FIXTURE(Updated, "the project is searched once in a prompt, and an abort leaves no note") {
    before_update = [&] { dir.write("sub/AGENTS.md", "Rule"); };
    CHECK(next_note().empty());
    CHECK(has(next_note(), "sub/AGENTS.md"));
    before_update = [&] { rig.agent.abort(); };
    CHECK(rig.agent.prompt("Aborted").reason == ma::EndReason::aborted);
    CHECK(rig.agent.messages().back().text() == "Aborted");
    const ma::CancelToken cancelled;
    cancelled.cancel();
    CHECK(ma::project_context_update(rig.agent.session(), dir.path(), cancelled).empty());
}

TEST_CASE("an update gives the date if the context is from another day") {
    const TempDir dir;
    Rig rig([&](ma::AgentOptions& options) {
        options.project_context = [&](const ma::CancelToken&) {
            return ma::render_project_context(
                {{"environment", "Working directory: " + dir.path().u8string() + "\nDate: 2001-02-03"}});
        };
    });
    rig.model->say("Ok.");
    REQUIRE(rig.agent.prompt("Go"));
    CHECK(has(ma::project_context_update(rig.agent.session(), dir.path()), "and no longer 2001-02-03."));
}
