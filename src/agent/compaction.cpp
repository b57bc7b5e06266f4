// Replacing older messages with the model's summary of them: when, and what is saved.
#include "agent/keeping.hpp"
#include "agent/summariser.hpp"
#include "agent/users_words.hpp"
#include "files/names.hpp"

namespace mini_agent::detail {

std::int64_t compaction_threshold(const CompactionOptions& options) {
    if (options.threshold > 0) return options.threshold;
    return options.context_window > 0 ? options.context_window / 5 * 4 : 100000;
}

static std::int64_t context_tokens(const Run& run) { return measure_context(run.request(run.context())); }

struct CompactionPlan {
    std::size_t count = 0;        // of the messages to summarise
    std::int64_t capacity = 0;    // the tokens that the context is taken to hold
    bool has_overflowed = false;  // the server has found the context too long
};

// The skills and rule files whose text the model loses, with this summary or an earlier one.
static Strings lost_instructions(const Branch& branch, std::size_t count, std::size_t room) {
    std::map<Position, std::string> by_time;
    for (const auto& [path, noted] : branch.facts().sightings) {
        if (noted.sighting.kind != Sighting::Kind::read || noted.position > branch.origin(count - 1))
            continue;
        // If the call has named a link, `path` is its target.
        const std::string named(string_at(noted.result.get_if<ToolResultBlock>()->details, "path"));
        if (is_instructions_file(path) || is_instructions_file(named)) by_time[noted.position] = path;
    }
    Strings all = branch.facts().instructions_files;
    for (const auto& [position, path] : by_time) all.push_back(replace_all(path, "\n", "\\n"));

    Strings newest;
    std::size_t size = 0;
    for (auto path = all.rbegin(); path != all.rend() && size <= room; ++path) {
        if (std::find(newest.begin(), newest.end(), *path) != newest.end()) continue;
        newest.insert(newest.begin(), *path);
        size += path->size();
    }
    return newest;
}

// With all but its summary.
static CompactionEntry prepare_entry(const Run& run, const CompactionPlan& plan, const Messages& older) {
    // An eighth of the capacity, in bytes.
    const std::size_t room = static_cast<std::size_t>(plan.capacity) * bytes_per_token / 8;
    const Facts& facts = run.log.branch().facts();
    CompactionEntry entry;
    if (plan.count < run.context().size()) entry.first_kept_id = run.context()[plan.count].id;
    entry.folder = facts.folder;
    entry.tools_hash = facts.tools_hash;
    entry.project_note = facts.project_note;
    entry.users_words = users_words(run.log.branch(), plan.count, room);
    entry.changed_files = facts.changed_files.to_lines(room / 4);
    entry.instructions_files = lost_instructions(run.log.branch(), plan.count, room / 8);
    if (const Message* newest = newest_with_container(older)) {
        entry.container = newest->container;
        entry.container_expires_at = static_cast<std::int64_t>(newest->container_expires_at);
    }
    return entry;
}

static std::int64_t tokens_after(const Run& run, const CompactionEntry& entry, std::size_t summarised) {
    Messages after = {summary_message(entry)};
    for (std::size_t i = summarised; i < run.context().size(); ++i) {
        after.push_back(run.context()[i]);
        outdate(after.back());
    }
    return measure_context(run.request(after));
}

static Compaction carry_out_compaction(Run& run, Sender& sender, const CompactionPlan& plan) {
    const std::int64_t tokens_before = context_tokens(run);
    if (plan.count == 0) return {tokens_before, tokens_before};
    run.tell(CompactionStart{tokens_before});
    const Messages older = first_messages(run.context(), plan.count);
    CompactionEntry entry = prepare_entry(run, plan, older);

    Summariser summariser(run, sender);
    std::string summary = plan.has_overflowed ? "" : summariser.summarise_in_place();
    if (is_blank(summary)) summary = summariser.summarise_as_text(older, entry.users_words);
    entry.summary = mend_utf8(std::move(summary));
    entry.tokens_after = tokens_after(run, entry, plan.count);

    const Compaction done{tokens_before, entry.tokens_after, summariser.usage()};
    run.log.append({meta_entry(std::move(entry))});
    run.concessions.view = nullptr;  // it was about other messages
    // The context has changed by now, so this is no failure to compact. The next sync tries again.
    if (const Result<> synced = guarded([&] { run.log.sync(); }); !synced)
        run.tell(Warning{"The summary may not outlive a power cut: " + to_string(synced.error())});
    run.tell(done);
    return done;
}

// False if no summary could be had. An abort, or a store that fails, ends the run.
static bool compact_or_warn(Run& run, Sender& sender, const CompactionPlan& plan) {
    const Result<Compaction> done = guarded([&] { return carry_out_compaction(run, sender, plan); });
    fail_if_cancelled(run.cancel);
    if (done) return true;
    if (done.error().kind == ErrorKind::file) throw Failure(done.error());
    run.tell(Warning{"The summary failed, so the history stays as it is: " + to_string(done.error())});
    return false;
}

static std::int64_t tokens_of_unanswered_prompts(const Messages& context) {
    std::size_t first = context.size();
    while (first > 0 && is_prompt(context[first - 1])) --first;
    return estimate_tokens(context, first, context.size());
}

void compact_if_due(Run& run) {
    const CompactionOptions& options = run.options.compaction;
    if (!options.enabled) return;
    const Messages& context = run.context();
    const std::int64_t tokens = context_tokens(run);
    const std::int64_t threshold = compaction_threshold(options);
    if (tokens <= threshold) return;
    // After a summary has failed, the next waits until the size has changed by a tenth.
    std::int64_t& failed_at = run.carryover.experience.failed_summary_tokens;
    if (std::abs(tokens - failed_at) < failed_at / 10) return;
    // Prompts that may never fit are no reason to give up the history. If they do fit, the next turn
    // compacts.
    if (tokens_of_unanswered_prompts(context) > threshold) return;

    const std::size_t count =
        count_to_summarise(context, {options.keep_messages, threshold / 10, threshold / 2});
    // After a compaction that has freed little, the next waits until there is more to summarise.
    const bool last_freed_little = run.log.branch().facts().tokens_after_summary > threshold / 4 * 3;
    if (last_freed_little && estimate_tokens(context, 1, count) < threshold / 5) return;

    Sender sender(run);
    const bool has_compacted = compact_or_warn(run, sender, {count, threshold});
    failed_at = has_compacted ? 0 : tokens;
}

bool compact_after_overflow(Run& run, Sender& sender) {
    const CompactionOptions& options = run.options.compaction;
    // The real window may be below the threshold.
    const std::int64_t capacity = std::min(compaction_threshold(options), context_tokens(run));
    const std::size_t count =
        count_to_summarise(run.context(), {options.keep_messages, capacity / 10, capacity / 4});
    return count > 0 && compact_or_warn(run, sender, {count, capacity, true});
}

Compaction compact_now(Run& run) {
    const CompactionOptions& options = run.options.compaction;
    const std::int64_t threshold = compaction_threshold(options);
    const std::size_t count =
        count_to_summarise(run.context(), {options.keep_messages, 0, threshold / 2, false});
    Sender sender(run);
    Result<Compaction> done = guarded([&] { return carry_out_compaction(run, sender, {count, threshold}); });
    if (!done) (void)guarded([&] { run.log.sync(); });  // which saves what it has cost
    return value_or_fail(std::move(done));
}

}  // namespace mini_agent::detail
