// Undo of commands: modes, links, git, kills and a full disk.
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "../agent/watched.hpp"

namespace {

struct InRepository : Watched {
    InRepository() {
        shell("git init -q && printf 'data/\\n.env\\n*.log\\n' >.gitignore");
        for (const char* name : {"data/rows", "config/.env", "app.log", "src/a"}) put(name, name);
    }

    bool journal_holds(const std::string& content) const {
        const FolderTree versions = tree_of(root / "journal/versions");
        return std::any_of(versions.begin(), versions.end(),
                           [&](const auto& one) { return has(one.second, content); });
    }

    const ScopedVariable without_users_settings{"HOME", root.path().string()};
};

// False if the file system keeps no time of birth. Otherwise a file that is made from now on is younger.
bool wait_until_files_are_old(const TempDir& root) {
    const auto birth_of_a_new_file = [&] {
        root.shell("rm -f clock && : >clock && (stat -c %.9W clock || stat -f %FB clock) >time 2>/dev/null");
        return root.read("time");
    };
    const std::string first = birth_of_a_new_file();
    if (first[0] == '0') return false;
    while (birth_of_a_new_file() == first) {
    }
    return true;
}

// Runs the calls in a process that is killed in one of them.
void run_until_killed(Watched& watched, const std::vector<ma::Block>& calls) {
    watched.session_file = watched.root / "session.jsonl";
    watched.work = [] { ::raise(SIGKILL); };
    const pid_t child = ::fork();
    if (child == 0) {
        ma::Agent& agent = watched.agent();
        watched.rig->model->reply(calls);
        (void)agent.prompt("Go");
        ::_exit(0);
    }
    int status = 0;
    ::waitpid(child, &status, 0);
    REQUIRE(WIFSIGNALED(status));
}

}  // namespace

TEST_CASE_FIXTURE(Watched, "undo takes back modes, links and odd names, and follows no link") {
    root.write("outside/f", "outside");
    shell(
        "mkdir dir locked && echo x >dir/f && echo x >locked/f && echo x >run && chmod 600 run && ln -s run "
        "link");
    shell("echo odd >\"$(printf 'tab\\tand\\nline')\" && echo secret >key && chmod 400 key");
    const FolderTree before = tree_of(project);
    run({bash("chmod 755 run; ln -sf dir link; rm -rf dir tab*; ln -s ../outside dir; rm -f key"),
         bash("echo new >locked/new; chmod 500 locked")});
    const FolderTree after = tree_of(project);
    must(agent().undo());
    CHECK(changed_since(before) == Strings{});
    must(agent().redo());
    CHECK(changed_since(after) == Strings{});
    CHECK(root.read("outside/f") == "outside");
    shell("chmod 700 locked");
}

TEST_CASE_FIXTURE(Watched, "the user's chmod of a file that write has made holds an undo up") {
    run({write("script", "echo")});
    shell("chmod +x script");
    CHECK(must(agent().undo({true, false})).conflicts == Strings{"script"});
}

TEST_CASE_FIXTURE(Watched, "undo keeps the hard links that were there, and writes through no new one") {
    shell("echo old >f && ln f ../outside && echo g >g && echo h >h");
    run({bash("echo more >>f; ln -f g h"), write("f", "written")});
    must(agent().undo());
    CHECK(root.read("outside") + get("g") + get("h") == "old\ng\nh\n");
    CHECK(fs::equivalent(project / "f", root / "outside"));
}

TEST_CASE_FIXTURE(Watched, "a file that was written and then removed is not lost with the undo") {
    put("f", "old");
    run({write("f", "new"), bash("rm f")});
    must(agent().undo());
    CHECK(get("f") == "old");
}

TEST_CASE_FIXTURE(Watched,
                  "undo follows a project that a command has renamed, and makes one again that it removed") {
    put("sub/f", "old");
    const FolderTree before = tree_of(project);
    SUBCASE("renamed") {
        run({bash("echo new >sub/f; mv ../project ../renamed")});
        fs::rename(root / "renamed", project);
    }
    SUBCASE("removed") { run({bash("rm -rf ../project")}); }
    must(agent().undo());
    CHECK(changed_since(before) == Strings{});
}

TEST_CASE_FIXTURE(Watched, "force brings back a file that the user had put in the place of a folder") {
    put("d/x", "old");
    agent().on<ma::TurnStart>([&](const auto& /*start*/) {
        if (get("d/x") == "new") shell("rm -r d && printf theirs >d");
    });
    rig->model->reply({write("d/x", "new")}).reply({bash("rm d && mkdir d && echo again >d/x")}).say("Done");
    REQUIRE(rig->agent.prompt("Go"));
    CHECK(!agent().undo());
    must(agent().undo({false, true}));
    CHECK(get("d") == "theirs");
}

TEST_CASE_FIXTURE(InRepository, "ignored folders are not copied, and ignored and tracked files are") {
    shell("echo lib/ >>.gitignore && mkdir -p lib/sub && echo tracked >lib/sub/a && git add -f lib/sub/a");
    shell("git init -q inner && echo out/ >inner/.gitignore && mkdir inner/out && echo BUILT >inner/out/a");
    const FolderTree before = tree_of(project);
    const FolderTree of_git = tree_of(project / ".git");
    run({bash("rm -rf config lib inner/.gitignore")});
    must(agent().undo());
    CHECK(changed_since(before) == Strings{});
    CHECK(tree_of(project / ".git") == of_git);
    CHECK(!journal_holds("data/rows"));
    CHECK(!journal_holds("BUILT"));
}

TEST_CASE_FIXTURE(InRepository, "git's rules also hold where the working folder is below the top") {
    shell("mv .git .gitignore ..");
    run({bash("true")});
    CHECK(journal_holds("src/a"));
    CHECK(!journal_holds("data/rows"));
}

TEST_CASE_FIXTURE(InRepository, "a change of .gitignore neither hides a folder nor makes one look new") {
    const FolderTree before = tree_of(project);
    SUBCASE("removed") { run({bash("rm .gitignore")}); }
    SUBCASE("removed, so that the folder is watched next") {
        run({bash("rm .gitignore"), bash("rm -r data")});
    }
    SUBCASE("added to") { run({bash("echo src/ >>.gitignore"), bash("rm -r src")}); }
    CHECK(must(agent().undo()).kept == Strings{});
    CHECK(changed_since(before) == Strings{});
}

TEST_CASE_FIXTURE(InRepository, "an ignored folder that was moved is left where it is, and named") {
    run({bash("mv data rows")});
    CHECK(must(agent().undo()).kept == Strings{"data", "rows"});
    CHECK(get("rows/rows") == "data/rows");
}

TEST_CASE_FIXTURE(InRepository,
                  "if something without a copy is gone, the files that commands have made stay") {
    journal.max_file_size = 1000;
    put("large", repeat("a row\n", 1000));
    std::string command;
    std::string later;
    Strings gone;
    SUBCASE("a large file") {
        command = "head -c 900 large >rest && rm large";
        gone = {"large"};
    }
    SUBCASE("a large file that is emptied") {
        command = "head -c 900 large >rest && : >large";
        gone = {"large"};
    }
    SUBCASE("an ignored folder that is made anew") {
        command = "cp data/rows rest && rm -r data";
        later = "mkdir data; ";
        gone = {"data"};
    }
    SUBCASE("an ignored folder") {
        command = "cp data/rows rest && rm -r data";
        gone = {"data"};
    }
    run({write("written", "x"), bash(command),
         bash(later + "mkdir deep && mv rest src/a deep && touch empty")});
    const ma::Undone undone = must(agent().undo());
    CHECK(undone.gone == gone);
    CHECK(undone.spared == Strings{"deep/rest"});
    CHECK(undone.kept.size() == 2);
    CHECK(undone.removed == Strings{"deep/a", "empty", "written"});
    CHECK(get("src/a") == "src/a");
    CHECK(!get("deep/rest").empty());

    must(agent().redo());
    CHECK(must(agent().undo({false, true})).spared == Strings{"deep/rest"});
}

TEST_CASE_FIXTURE(InRepository,
                  "an ignored file that was moved stays, if the user has made another in its place") {
    run({bash("mv config/.env config/old")});
    put("config/.env", "mine");
    CHECK(must(agent().undo()).kept == Strings{"config/.env", "config/old"});
    CHECK(get("config/old") == "config/.env");
    CHECK(get("config/.env") == "mine");
}

TEST_CASE_FIXTURE(InRepository,
                  "a file that a command has moved in stays, and one that it has made or linked goes") {
    root.write("thesis", "years of work");
    root.write("shared", "shared");
    if (!wait_until_files_are_old(root)) {
        MESSAGE("Skipped, as this file system keeps no time of birth");
        return;
    }
    const ma::Block others =
        bash("cp -p ../shared copy; ln ../shared link; mv ../fetched .; mv src/a b; echo more >>b");
    const ma::Block fetch = bash("echo new >../fetched");
    SUBCASE("and then changed") {
        run({fetch, bash("mv ../thesis data/rows ."), bash("sed -i.old s/work/toil/ thesis; rm thesis.old"),
             others});
        const ma::Undone undone = must(agent().undo());
        CHECK(undone.spared == Strings{"rows", "thesis"});
        CHECK(undone.removed == Strings{"b", "copy", "fetched", "link"});
        CHECK(get("thesis").substr(0, 13) == "years of toil");
    }
    SUBCASE("and then packed, as it is too large to copy") {
        journal.max_file_size = 10;
        run({bash("mv ../thesis ."), bash("head -c 5 thesis >packed && rm thesis")});
        CHECK(must(agent().undo()).spared == Strings{"packed"});
    }
    SUBCASE("from within the project, and without a copy") {
        run({bash("mv data table && echo new >made")});
        CHECK(must(agent().undo()).removed == Strings{"made"});
    }
    SUBCASE("and then moved on") {
        run({bash("mv ../thesis ."), bash("mv thesis src")});
        CHECK(must(agent().undo()).spared == Strings{"src/thesis"});
        CHECK(get("src/thesis") == "years of work");
    }
}

TEST_CASE_FIXTURE(InRepository, "no file is spared that would keep an old one from coming back") {
    run({bash("rm -r data src/a && mkdir src/a && echo new >src/a/x")});
    CHECK(must(agent().undo()).kept == Strings{"data"});
    CHECK(get("src/a") == "src/a");
}

TEST_CASE_FIXTURE(InRepository, "the last copy is spared after a call that was killed") {
    run_until_killed(*this, {use("work")});
    shell("cp data/rows rest && rm -r data");  // as the call may have done
    CHECK(must(agent().undo({false, true})).spared == Strings{"rest"});
}

TEST_CASE_FIXTURE(InRepository, "an interrupted undo still spares the last copy") {
    run({bash("cp data/rows rest && rm -r data")});
    must(agent().undo());
    store.lines.pop_back();
    must(agent().undo());
    CHECK(get("rest") == "data/rows");
}

TEST_CASE_FIXTURE(InRepository, "a file that git ignores never holds an undo up") {
    run({bash("echo more | tee -a app.log src/a config/.env; echo src/a >.git/HEAD.note; echo x >other")});
    put("app.log", "the server has gone on");
    fs::remove(project / "config/.env");
    CHECK(must(agent().undo()).kept == Strings{"app.log", "config/.env"});
    CHECK(get("app.log") == "the server has gone on");
    CHECK(get("src/a") == "src/a");
}

TEST_CASE_FIXTURE(InRepository, "an interrupted undo still leaves what git ignored when it began") {
    shell("echo data/ >.gitignore");
    run({bash("echo '*.log' >>.gitignore; echo more >>app.log")});
    put("app.log", "the server has gone on");
    must(agent().undo());
    store.lines.pop_back();
    CHECK(must(agent().undo()).kept == Strings{"app.log"});
}

TEST_CASE_FIXTURE(Watched, "what a call has changed whose end was not seen goes back only by force") {
    put("f", "old");
    const FolderTree before = tree_of(project);
    run_until_killed(*this, {bash("echo 1 >first"), use("work")});
    put("f", "by the call, or by the user");
    CHECK(must(agent().undo({true, false})).conflicts == Strings{"f"});
    must(agent().undo({false, true}));
    CHECK(changed_since(before) == Strings{});
}

TEST_CASE_FIXTURE(Watched, "on a full disk nothing is replaced that has no copy") {
    put("notes", repeat("a note\n", 1000));
    {
        const FullDisk full(2000);
        run({write("notes", "new"), bash("echo new >notes")});
    }
    CHECK(get("notes") == repeat("a note\n", 1000));
    // The copy that was cut short is made again.
    run({bash("echo new >notes")});
    must(agent().undo());
    CHECK(get("notes") == repeat("a note\n", 1000));
}

TEST_CASE_FIXTURE(Watched, "an undo that fails leaves a file with hard links read-only") {
    put("notes", repeat("a note\n", 1000));
    shell("ln notes link && chmod 444 notes");
    run({bash("chmod 644 notes && echo new >notes && chmod 444 notes")});
    const FolderTree before = tree_of(project);
    {
        const FullDisk full(2000);
        const ma::Result<ma::Undone> undone = agent().undo();
        REQUIRE(!undone);
        CHECK(has(undone.error().message, "Nothing was changed. Cannot write"));
    }
    CHECK(changed_since(before) == Strings{});
    must(agent().undo());
    CHECK(get("link") == repeat("a note\n", 1000));
}

TEST_CASE_FIXTURE(Watched, "undo and redo reach into a folder that is read-only, and leave it so") {
    put("closed/old", "old");
    // Root may do anything, so another user works.
    const bool is_root = ::geteuid() == 0;
    root.shell(is_root ? "chmod 555 project/closed && chown -R 65534 ." : "chmod 555 project/closed");
    const FolderTree before = tree_of(project);
    const pid_t child = ::fork();
    if (child == 0) {
        if (is_root && ::setuid(65534) != 0) ::_exit(1);
        run({bash("chmod u+w closed && mv closed/old closed/new && chmod u-w closed")});
        const bool works =
            agent().undo() && agent().redo() && fs::exists(project / "closed/new") && agent().undo();
        ::_exit(works ? 0 : 1);
    }
    int status = 1;
    ::waitpid(child, &status, 0);
    CHECK(status == 0);
    CHECK(changed_since(before) == Strings{});
    shell("chmod 755 closed");
}

TEST_CASE_FIXTURE(Watched, "an undo in the home folder leaves the sessions of other projects alone") {
    const ScopedVariable state("XDG_STATE_HOME", (project / "state").string());
    journal.folder.clear();
    const std::string other = "state/mini-agent/sessions/other/chat.jsonl";
    put(other, "one\n");
    run_tool([&] {
        put(other, "one\ntwo\n");
        put("state/made", "x");
    });
    CHECK(must(agent().undo()).removed == Strings{"state/made"});
    CHECK(get(other) == "one\ntwo\n");
}

TEST_CASE_FIXTURE(Watched, "the journal is private, and in the temporary folder for a user without a home") {
    const ScopedVariable state("XDG_STATE_HOME", "");
    const ScopedVariable temporary("TMPDIR", root.path().string());
    const ScopedVariable home("HOME", (root / "home").string());
    fs::path expected = root / "home/.local/state/mini-agent/journal";
    SUBCASE("with a home") {}
    SUBCASE("with one that cannot be made") {
        root.write("home", "a file");
        expected = root / ("mini-agent-" + std::to_string(::geteuid())) / "journal";
    }
    journal.folder.clear();
    run({write("f", "new")});
    CHECK(fs::status(expected).permissions() == fs::perms::owner_all);
    CHECK(must(agent().undo()).removed == Strings{"f"});
}
