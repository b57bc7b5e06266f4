// Undo and redo: files and conversation change together, or not at all.
#include "agent/undo_task.hpp"
#include "files/planner.hpp"
#include "files/restore.hpp"

namespace mini_agent::detail {

// False if the journal has lost one of the records.
static bool gather_changes(const UndoTask& task, const Journal& journal, Histories& histories) {
    bool is_complete = true;
    for (const ChangeSource& source : task.sources) {
        if (!source.change.name.empty()) {
            histories.add(source.change);
            continue;
        }
        std::optional<std::vector<Change>> changes = RecordReader::read(journal, source.record);
        if (!changes) {
            is_complete = false;
            continue;
        }
        for (Change& change : *changes) {
            if (source.kind != ChangeSource::Kind::calls) change.is_finished = false;
            change.is_restore = source.kind == ChangeSource::Kind::interrupted_attempt;
            // What git ignores may have changed with a .gitignore that the attempt has put back.
            if (!change.is_kept || change.is_restore) histories.add(std::move(change));
        }
    }
    return is_complete;
}

static void check_folders(const Histories& histories, const UndoTask& task, bool force, Undone& undone) {
    const bool has_changes_here =
        any_of(histories.places, [](const PlaceHistory& home) { return !home.changes.empty(); });
    for (const auto& [folder, names] : histories.elsewhere) {
        if (!force || !has_changes_here) {
            reject("The prompt has changed files in ", mend_utf8(folder), ", so ", task.verb(),
                   " it there, or where that folder is now");
        }
        for (const std::string& name : names) undone.kept.push_back(mend_utf8(child_name(folder, name)));
    }
}

// `is_main` says whether the plan is for the run's own folder.
static void describe_plan(const Plan& plan, bool is_main, const Journal& journal, Undone& undone) {
    const auto shown = [&](const std::string& name) {
        return mend_utf8(is_main ? name : plan.place->full_name(name));
    };
    for (const std::string& name : plan.kept) undone.kept.push_back(shown(name));
    for (const std::string& name : plan.gone) undone.gone.push_back(shown(name));
    for (const std::string& name : plan.spared) undone.spared.push_back(shown(name));
    for (const std::string& name : plan.conflicts) undone.conflicts.push_back(shown(name));
    for (const auto& [name, step] : plan.steps) {
        if (is_same(step.replaced, step.wanted)) continue;
        const auto next_below = plan.steps.lower_bound(name + "/");
        const bool has_steps_below =
            next_below != plan.steps.end() && starts_with(next_below->first, name + "/");
        const bool is_made_or_removed_folder = (step.replaced.is_absent() && step.wanted.is_folder()) ||
                                               (step.replaced.is_folder() && step.wanted.is_absent());
        if (is_made_or_removed_folder && has_steps_below) continue;
        Strings& list = step.wanted.is_absent() ? undone.removed : undone.restored;
        list.push_back(shown(name));
        if (step.replaced.is_file())
            undone.copies[shown(name)] = to_text(journal.versions() / step.replaced.content);
    }
}

[[noreturn]] static void fail_for_conflicts(Strings conflicts, const char* verb) {
    constexpr std::size_t max_named = 20;
    const std::size_t count = conflicts.size();
    conflicts.resize(std::min(count, max_named));
    std::string names = join_with(conflicts, ", ");
    if (count > max_named) names += concat(" and ", count - max_named, " more");
    fail_with_hint(ErrorKind::conflict,
                   concat("Nothing was changed, as someone else may have changed ", names),
                   concat("a forced ", verb, " goes ahead, and keeps their versions in the journal"));
}

// The conversation has moved once the entries are saved. Failing after that would invite a second undo.
static void move_conversation(Run& run, const UndoTask& task, const std::string& record, Undone& undone) {
    run.log.append(task.last_entries(record), task.new_parent);
    if (const Result<> synced = guarded([&] { run.log.sync(); }); !synced)
        undone.warnings.push_back("The session may not outlive a power cut: " + to_string(synced.error()));
}

static void change_files_and_conversation(Run& run, const UndoTask& task, Restore& restore, Undone& undone) {
    const Position old_leaf = run.log.tree()->leaf();
    run.log.append({task.first_entry(restore.record_id())});
    const Result<> done = guarded([&] {
        run.log.sync();
        restore.apply(run.cancel);
        move_conversation(run, task, restore.record_id(), undone);
    });
    if (done) return;

    Error error = done.error();
    if (guarded([&] { restore.roll_back(); })) {
        // This leaves the entry that said that it begins on a branch of its own.
        (void)guarded([&] { run.log.append({meta_entry(RolledBackEntry{})}, old_leaf); });
        error.message = "Nothing was changed. " + error.message;
    } else {
        error.hint =
            concat("only some files have been changed, so repeat the ", task.verb(), " to finish it");
    }
    throw Failure(std::move(error));
}

static Undone carry_out(Run& run, const UndoTask& task, const UndoOptions& options) {
    Undone undone{task.prompt};
    undone.lasting_calls = task.lasting_calls;
    if (task.has_unwatched_calls)
        undone.warnings.emplace_back("Some calls were not watched, so the files that they have changed stay");
    if (task.sources.empty()) {
        if (!options.dry_run) move_conversation(run, task, "", undone);
        return undone;
    }

    Journal journal(run.options.journal);
    auto lock = journal.lock(run.cancel);
    Histories histories(journal, run.workspaces());
    const bool has_all_records = gather_changes(task, journal, histories);
    check_folders(histories, task, options.force, undone);
    const bool has_all_listings = histories.sum_up_all(run.log.file_names().absolute, run.cancel);
    if (!has_all_records || !has_all_listings) {
        const std::string loss = concat("The journal in ", to_text(journal.folder),
                                        " does not have all that this prompt has changed");
        if (!options.force)
            fail_with_hint(ErrorKind::not_found, loss, concat("a forced ", task.verb(), " does what it can"));
        undone.warnings.push_back(loss);
    }

    std::vector<Plan> plans;
    for (const PlaceHistory& home : histories.places) {
        plans.push_back(Planner(home, journal, options.force, run.cancel).make());
        describe_plan(plans.back(), home.place.base.path == run.folder(), journal, undone);
    }
    if (options.dry_run) {
        undone.copies.clear();
        return undone;
    }
    if (!undone.conflicts.empty()) fail_for_conflicts(undone.conflicts, task.verb());

    Restore restore(plans, journal, run.cancel);
    change_files_and_conversation(run, task, restore, undone);
    lock.reset();
    count_and_prune(journal, run.cancel);
    return undone;
}

static void require_undo(const Run& run) {
    if (!run.options.undo) reject("Undo is off: set AgentOptions::undo");
}

Undone undo_prompt(Run& run, const UndoOptions& options) {
    require_undo(run);
    return carry_out(run, task_for_undo(run), options);
}

Undone redo_prompt(Run& run, const UndoOptions& options) {
    require_undo(run);
    return carry_out(run, task_for_redo(run), options);
}

}  // namespace mini_agent::detail
