// The store of a sub-agent's session. Each of its lines becomes an entry in the log of the parent, so it is
// saved, branched and forked with that.
#pragma once

#include "session/log.hpp"

namespace mini_agent::detail {

inline std::string line_in(const SessionEntry& sub_agent_entry) {
    return dump_json(read_as<SubAgentEntry>(sub_agent_entry).entry);
}

// It holds the session of the parent's first open call, which is empty unless that call has paused.
class NestedStore final : public SessionStore {
public:
    // `failure` gets the first error of the parent's store.
    NestedStore(Log& parent, std::optional<Error>& failure) : parent_(parent), failure_(failure) {}

    Result<> load(const std::function<void(std::string_view line)>& take) override {
        return through_parent([&] {
            std::vector<SharedEntry> newest_first;
            for (Position at = parent_.tree()->leaf(); at != 0; at = parent_.tree()->parent(at)) {
                SharedEntry entry = parent_.entry(at);
                if (holds_message(*entry)) break;
                if (is_a<SubAgentEntry>(*entry)) newest_first.push_back(std::move(entry));
            }
            for (auto entry = newest_first.rbegin(); entry != newest_first.rend(); ++entry)
                take(line_in(**entry));
        });
    }

    Result<> append(const Strings& lines) override {
        return through_parent([&] {
            std::vector<SessionEntry> entries;
            entries.reserve(lines.size());
            for (const std::string& line : lines)
                entries.push_back(meta_entry(SubAgentEntry{parse_json_or_null(line, max_entry_depth)}));
            parent_.append(std::move(entries));
        });
    }

    Result<> sync() override {
        return through_parent([&] { parent_.sync(); });
    }

private:
    Result<> through_parent(const std::function<void()>& work) {
        Result<> done = guarded(work);
        if (!done && !failure_) failure_ = done.error();
        return done;
    }

    Log& parent_;
    std::optional<Error>& failure_;
};

}  // namespace mini_agent::detail
