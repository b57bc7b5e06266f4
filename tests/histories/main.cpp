// The proof of undo. A seed draws a history: prompts with the four tools, a user who works in between,
// pauses, summaries, undos and redos. Each of those is a process, which may be killed or meet a full disk at
// any step. After each undo the tree is the one from before the prompt or is untouched, and a redo reverses
// it. `histories FIRST COUNT` runs that many seeds, and names each that fails. With a count of 1, it prints
// all.
#define DOCTEST_CONFIG_DISABLE
#include <sys/wait.h>

#include <iostream>

// NOLINTBEGIN(bugprone-suspicious-include)
#include "../support/support.cpp"
#include "../support/system.cpp"
// NOLINTEND(bugprone-suspicious-include)
#include "../support/tree.hpp"
#include "actions.hpp"
#include "faults.hpp"

namespace {

void require(bool holds, const std::string& complaint) {
    if (!holds) throw std::runtime_error(complaint);
}

bool is_within(const std::string& name, const std::string& folder) {
    return name == folder || name.rfind(folder + "/", 0) == 0;
}

std::string without_mode(const std::string& entry) { return entry.substr(entry.find(' ') + 1); }

// What the test knows of a prompt that is on the session's branch.
struct Prompt {
    FolderTree before;
    // For each path, what others have left there since the prompt began. The newest is last.
    std::map<std::string, Strings> by_others{};
    FolderTree found_by_others{};  // what was at each of them before their last series of changes
    std::set<std::string> written_by_others{};  // those of which they have changed more than the mode
    bool was_disturbed = false;                 // by a kill or a full disk
    bool may_ignore_d = false;                  // the folder d may have been outside of what undo covers
};

enum Status { succeeded, failed, unfinished, killed = status_of_kill };

struct Counts {
    int undone = 0;
    int refused = 0;
    int redone = 0;
    int faults = 0;
};

class History {
public:
    History(unsigned seed, bool traces, Counts& counts) : actions_(seed), traces_(traces), counts_(counts) {
        for (const char* name : {"a", "b", "c.log", "d/x", "d/y", "data/rows"})
            root_.write("project/"s + name, actions_.text());
        if (actions_.one_in(2))
            root_.shell("cd project && git init -q --template= && echo data/ >.gitignore");
        if (actions_.one_in(4)) root_.shell("cd project && ln a e");
    }

    void run() {
        for (int round = 0; round < 4; ++round) {
            prompt();
            if (actions_.one_in(4)) summarise();
            maybe_user_works();
            while (!prompts_.empty() && actions_.one_in(2)) undo_and_perhaps_redo();
        }
        while (!prompts_.empty()) undo_and_perhaps_redo();
    }

private:
    FolderTree tree() const { return tree_of(root_ / "project"); }
    ma::Session session() const { return must(ma::Session::snapshot(root_ / "session.jsonl")); }
    std::string conversation() const { return describe(session().messages()); }

    void trace(const std::string& text) const {
        if (traces_) std::cout << text << std::endl;
    }

    std::size_t prompts_in_session() const {
        const ma::Session saved = session();
        std::size_t count = 0;
        for (std::string id = saved.leaf(); !id.empty();) {
            const ma::SessionEntry entry = must(saved.entry(id));
            if (entry.type == "user" && entry.message.author == ma::Author::user) ++count;
            id = entry.parent_id.value_or("");
        }
        return count;
    }

    Fault some_fault(int steps) {
        if (!actions_.one_in(3)) return {};
        ++counts_.faults;
        const Fault::Kind kinds[] = {Fault::Kind::kill, Fault::Kind::kill, Fault::Kind::disk_full_once,
                                     Fault::Kind::disk_full};
        const Fault drawn{kinds[actions_.below(4)], actions_.below(steps)};
        trace("fault " + std::to_string(static_cast<int>(drawn.kind)) + " at " + std::to_string(drawn.step));
        return drawn;
    }

    // Runs `work` on an agent in a process of its own.
    int in_process(Fault planned, const std::function<Status(ma::Agent&, ma::ScriptedProvider&)>& work) {
        const auto pauses = static_cast<unsigned>(actions_.below(1 << 30));
        const pid_t child = ::fork();
        if (child != 0) {
            int status = 0;
            ::waitpid(child, &status, 0);
            require(WIFEXITED(status), "the agent has crashed");
            return WEXITSTATUS(status);
        }
        const auto model = std::make_shared<ma::ScriptedProvider>();
        ma::AgentOptions options;
        options.provider = model;
        options.tools = ma::coding_tools(root_ / "project");
        options.undo = true;
        options.compaction.keep_messages = 1;
        options.approve = [dice = Actions(pauses)](const ma::Approval& approval) mutable {
            dice.one_in(5) ? approval.defer() : approval.allow();
        };
        ma::Agent agent(options, must(ma::Session::open(root_ / "session.jsonl")));
        agent.on<ma::ToolCallStart>(
            [&](const auto& call) { trace("  " + call.name + " " + call.input.dump()); });
        agent.on<ma::ToolCallEnd>(
            [&](const auto& end) { trace("    " + Json(end.output.substr(0, 99)).dump()); });
        fault = planned;
        ::_exit(work(agent, *model));
    }

    // Starts a prompt, or goes on with one.
    void run_agent(bool is_new) {
        std::vector<std::vector<ma::Block>> replies;
        for (int count = actions_.below(3) + (is_new ? 1 : 0); count > 0; --count) {
            std::vector<ma::Block> calls = {actions_.call()};
            while (actions_.one_in(2)) calls.push_back(actions_.call());
            replies.push_back(calls);
            if (actions_.one_in(2)) replies.push_back(calls);  // which gets a write past the guard
        }
        const Fault planned = some_fault(90);
        in_process(planned, [&](ma::Agent& agent, ma::ScriptedProvider& model) {
            for (const std::vector<ma::Block>& calls : replies) model.reply(calls);
            model.say("Done");
            if (is_new) return agent.prompt("Go") ? succeeded : failed;
            for (const ma::WaitingCall& waiting : agent.session().waiting()) (void)agent.allow(waiting.id);
            return agent.resume() ? succeeded : failed;
        });
        Prompt& current = prompts_.back();
        if (planned.kind != Fault::Kind::none) current.was_disturbed = true;
        // A folder stays watched through a prompt, unless the scan that knew it was lost.
        const auto ignores_d = [](const ma::Block& call) {
            return has(call.get_if<ma::ToolUseBlock>()->input.dump(), "d/ >>");
        };
        for (const std::vector<ma::Block>& calls : replies)
            has_ignored_d_ = has_ignored_d_ || std::any_of(calls.begin(), calls.end(), ignores_d);
        if (has_ignored_d_ && current.was_disturbed) current.may_ignore_d = true;
    }

    void prompt() {
        trace("prompt");
        prompts_.push_back({tree()});
        const FolderTree& before = prompts_.back().before;
        has_ignored_d_ = false;
        prompts_.back().may_ignore_d = has(entry_in(before, ".gitignore"), "d/\n");
        run_agent(true);
        if (prompts_in_session() < prompts_.size()) {
            require(tree() == before, "a prompt that was not saved has changed files");
            prompts_.pop_back();
            return;
        }
        while (session().waiting().empty() ? actions_.one_in(4) : !actions_.one_in(8)) {
            maybe_user_works();
            trace("resume");
            run_agent(false);
        }
        // What is made under the name d while git ignores that is not watched.
        if (has_ignored_d_ && !has_stayed_a_folder("d")) prompts_.back().may_ignore_d = true;
    }

    // It errs towards false: a call or the user need only have named the folder itself.
    bool has_stayed_a_folder(const std::string& name) const {
        const Prompt& current = prompts_.back();
        if (!has(entry_in(current.before, name), " folder") || current.by_others.count(name) != 0)
            return false;
        const std::string calls = read_file(root_ / "session.jsonl");
        return !has(calls, " " + name + " ") && !has(calls, " " + name + "\"") &&
               !has(calls, " " + name + ";");
    }

    void summarise() {
        trace("summary");
        in_process({}, [](ma::Agent& agent, ma::ScriptedProvider& model) {
            model.say("A summary");
            return agent.compact() ? succeeded : failed;
        });
    }

    // An earlier prompt learns of them when this one is undone, and only of those that are left then.
    void note_others_changes(const FolderTree& before) {
        if (prompts_.empty()) return;
        Prompt& prompt = prompts_.back();
        const FolderTree now = tree();
        for (const std::string& name : names_that_differ(before, now)) {
            const bool is_chmod = without_mode(entry_in(before, name)) == without_mode(entry_in(now, name));
            Strings& theirs = prompt.by_others[name];
            const bool begins_series = theirs.empty() || theirs.back() != entry_in(before, name);
            if (begins_series) prompt.found_by_others[name] = entry_in(before, name);
            theirs.push_back(entry_in(now, name));
            if (!is_chmod) prompt.written_by_others.insert(name);
        }
    }

    void maybe_user_works() {
        if (!actions_.one_in(3)) return;
        const std::string command =
            actions_.one_in(2) ? actions_.command() : "echo " + actions_.text() + " >>mine";
        trace("user: " + command);
        const FolderTree before = tree();
        root_.shell("cd project; " + command + "; true");
        note_others_changes(before);
    }

    // After a kill or a rollback that could not be finished, it asks again. False if it was refused.
    bool undo_or_redo(bool is_undo, bool force, Fault planned) {
        trace((is_undo ? "undo"s : "redo"s) + (force ? " by force" : ""));
        const FolderTree tree_before = tree();
        const std::string conversation_before = conversation();
        const std::size_t prompts_before = prompts_in_session();
        const auto work = [&](ma::Agent& agent, ma::ScriptedProvider& /*model*/) {
            const ma::UndoOptions options{false, force};
            const ma::Result<ma::Undone> undone = is_undo ? agent.undo(options) : agent.redo(options);
            trace(undone ? "  kept " + Json(undone->kept).dump() : "  " + to_string(undone.error()));
            if (undone) return succeeded;
            return has(undone.error().hint, "to finish it") ? unfinished : failed;
        };
        int status = in_process(planned, work);
        const bool was_interrupted = status == killed || status == unfinished;
        if (was_interrupted)
            status = prompts_in_session() == prompts_before ? in_process({}, work) : succeeded;

        if (status == succeeded) {
            require(prompts_in_session() == (is_undo ? prompts_before - 1 : prompts_before + 1),
                    "the conversation has not moved by one prompt");
            return true;
        }
        require_same(tree_before, "a refusal has changed");
        require(conversation() == conversation_before, "a refusal has changed the conversation");
        return false;
    }

    void require_same(const FolderTree& wanted, const std::string& complaint) const {
        const Strings names = names_that_differ(wanted, tree());
        require(names.empty(), complaint + " " + Json(names).dump());
    }

    static bool have_others_been_near(const Prompt& prompt, const std::string& name) {
        return std::any_of(prompt.by_others.begin(), prompt.by_others.end(), [&](const auto& other) {
            return is_within(name, other.first) || is_within(other.first, name);
        });
    }

    bool may_ignore_logs() const { return has(read_file(root_ / "session.jsonl"), "*.log"); }

    bool has_made_ignored_folder(const Prompt& prompt) const {
        const bool is_folder = has(entry_in(prompt.before, "c.log") + entry_in(tree(), "c.log"), " folder");
        return is_folder && may_ignore_logs();
    }

    // What a call has changed whose end was not seen may be someone else's work.
    bool may_be_ignored_log_of_others(const Prompt& prompt, const std::string& name) const {
        const bool may_be_theirs = prompt.by_others.count(name) != 0 || prompt.was_disturbed;
        return name == "c.log" && may_be_theirs && may_ignore_logs();
    }

    // If the user has given the agent's file another name, it goes back under that name too.
    bool has_hard_links(const std::string& name) const {
        std::error_code missing;
        return fs::is_regular_file(root_ / "project" / name, missing) &&
               fs::hard_link_count(root_ / "project" / name) > 1;
    }

    void check_agents_work_is_gone(const Prompt& prompt) const {
        const FolderTree now = tree();
        const Strings names = names_that_differ(prompt.before, now);
        const auto may_be_left = [&](const std::string& name) {
            return (prompt.may_ignore_d && is_within(name, "d")) ||
                   (is_within(name, "c.log") && has_made_ignored_folder(prompt)) ||
                   may_be_ignored_log_of_others(prompt, name);
        };
        const bool is_something_gone = std::any_of(names.begin(), names.end(), [&](const std::string& name) {
            return prompt.before.count(name) != 0 && may_be_left(name);
        });
        for (const std::string& name : names) {
            const bool was_free = prompt.before.count(name) == 0 || has(prompt.before.at(name), " folder");
            const bool may_be_last_copy = is_something_gone && was_free && now.count(name) != 0;
            if (may_be_left(name) || may_be_last_copy) continue;
            require(have_others_been_near(prompt, name), name + " is not as it was before the prompt");
            // Where someone else has been, it holds what they have left, or is needed for that.
            const bool is_log = has(name, ".log");  // git may ignore it, and it is then left as it is
            const bool is_file_of_others =
                prompt.by_others.count(name) != 0 && has(entry_in(now, name), " file");
            if (!is_file_of_others || is_log || has_hard_links(name)) continue;
            const Strings& theirs = prompt.by_others.at(name);
            require(std::count(theirs.begin(), theirs.end(), now.at(name)) > 0,
                    name + " has the agent's text");
        }
    }

    void check_users_work_is_kept(const Prompt& prompt, const FolderTree& before_undo) const {
        const FolderTree now = tree();
        for (const auto& [name, theirs] : prompt.by_others) {
            const bool have_they_put_it_back = theirs.back() == prompt.found_by_others.at(name);
            if (has_hard_links(name) || have_they_put_it_back) continue;
            // A new file's mode is recorded after its write. If a fault comes between, a chmod is not
            // noticed.
            if (prompt.was_disturbed && prompt.written_by_others.count(name) == 0) continue;
            const bool was_still_theirs =
                has(theirs.back(), " file") && entry_in(before_undo, name) == theirs.back();
            require(!was_still_theirs || entry_in(now, name) == theirs.back(),
                    name + " has lost the user's work");
        }
    }

    void undo_and_perhaps_redo() {
        const Prompt prompt = prompts_.back();
        const FolderTree tree_before = tree();
        const std::string conversation_before = conversation();
        const Fault planned = some_fault(30);
        bool is_undone = undo_or_redo(true, false, planned);
        if (!is_undone && planned.kind != Fault::Kind::none) is_undone = undo_or_redo(true, false, {});
        const bool force = !is_undone;
        if (force) {
            ++counts_.refused;
            const bool has_others = prompt.by_others.size() > prompt.by_others.count("mine");
            require(has_others || prompt.was_disturbed || prompt.may_ignore_d,
                    "an undo was refused for no reason");
            require(undo_or_redo(true, true, some_fault(30)) || undo_or_redo(true, true, {}),
                    "force has failed");
        }
        ++counts_.undone;
        check_agents_work_is_gone(prompt);
        if (!force) check_users_work_is_kept(prompt, tree_before);

        if (actions_.one_in(3)) {
            ++counts_.redone;
            require(undo_or_redo(false, false, some_fault(30)) || undo_or_redo(false, false, {}),
                    "redo has failed");
            require_same(tree_before, "redo has not brought back");
            require(conversation() == conversation_before, "redo has not brought back the conversation");
            return;
        }
        prompts_.pop_back();
        // To the prompt before it, what this one leaves is someone else's.
        note_others_changes(prompt.before);
    }

    Actions actions_;
    const bool traces_;
    Counts& counts_;
    const TempDir root_;
    const ScopedVariable state_{"XDG_STATE_HOME", (root_ / "state").string()};
    const ScopedVariable home_{"HOME", root_.path().string()};
    std::vector<Prompt> prompts_;
    bool has_ignored_d_ = false;  // the newest prompt may have added it to .gitignore
};

}  // namespace

int main(int argc, char** argv) {
    if (argc != 3) {
        std::cerr << "Usage: histories FIRST_SEED COUNT\n";
        return 2;
    }
    const auto first = static_cast<unsigned>(std::stoul(argv[1]));
    const auto count = static_cast<unsigned>(std::stoul(argv[2]));
    Counts counts;
    int failures = 0;
    for (unsigned seed = first; seed < first + count; ++seed) {
        try {
            History(seed, count == 1, counts).run();
        } catch (const std::exception& failure) {
            ++failures;
            std::cout << "seed " << seed << ": " << failure.what() << std::endl;
        }
    }
    std::cout << "histories: " << count << " seeds, " << counts.undone << " undos (" << counts.refused
              << " forced), " << counts.redone << " redos, " << counts.faults << " faults, " << failures
              << " failed\n";
    return failures == 0 ? 0 : 1;
}
