// Carries out the plans of an undo or a redo, whole or not at all.
#pragma once

#include "files/history.hpp"
#include "files/plan.hpp"

namespace mini_agent::detail {

class Restore {
public:
    // Keeps all that the plans will replace or remove, and records their steps. The caller holds the
    // journal's lock. No file of the user's has changed yet.
    Restore(const std::vector<Plan>& plans, Journal& journal, const CancelToken& cancel)
        : journal_(journal), record_(journal) {
        for (const Plan& plan : plans) {
            for (const auto& [name, step] : plan.steps) {
                keep_present_version(*plan.place, name, step, cancel);
                record_.add(
                    {plan.place->base, name, step.replaced, step.wanted, step.reach != Reach::workspace});
            }
            for (const std::string& name : plan.kept) record_.add_kept(plan.place->base, name);
            add_moves(plan);
        }
        journal.sync();
        record_.add_outcome(WriteOutcome::done);
        record_.save();
    }

    const std::string& record_id() const { return record_.id(); }

    void apply(const CancelToken& cancel) {
        std::set<std::string> folders;
        for (const Move& move : moves_) {
            ++begun_;
            make(move, move.from, move.to, cancel);
            if (move.place->is_local)
                folders.insert(to_text(to_path(move.place->path_of(move.name)).parent_path()));
        }
        for (const std::string& folder : folders) sync_directory(to_path(folder));
    }

    // Takes back all that apply() has done. It cannot be aborted.
    void roll_back() {
        if (begun_ > 0) mend_if_half_written(moves_[begun_ - 1]);
        for (; begun_ > 0; --begun_) {
            const Move& move = moves_[begun_ - 1];
            const Result<> undone = guarded([&] { make(move, move.to, move.from, {}); });
            // A path that someone has changed meanwhile is theirs.
            if (!undone && undone.error().kind != ErrorKind::conflict) throw Failure(undone.error());
        }
    }

private:
    // A change that the system makes in one go, and that can be made backwards.
    struct Move {
        const UndoPlace* place;
        std::string name;
        Reach reach;
        FileState from;
        FileState to;
    };

    [[noreturn]] static void fail_as_overtaken(const std::string& name) {
        fail(ErrorKind::conflict, "Someone has just changed ", mend_utf8(name));
    }

    void keep_present_version(const UndoPlace& place, const std::string& name, const Step& step,
                              const CancelToken& cancel) {
        if (!step.now.is_file()) return;
        std::string bytes;
        if (!is_same(place.look(name, step.reach, cancel, &bytes), step.now)) fail_as_overtaken(name);
        journal_.keep(step.now.content, bytes);
    }

    static FileState writable(FileState state) {
        if (state.is_folder() && state.mode) *state.mode |= 0700U;
        return state;
    }

    static bool has_to_go_first(const Step& step) {
        const bool is_link = step.now.kind == FileState::Kind::link;
        return !is_same(step.now, step.wanted) && (step.now.kind != step.wanted.kind || is_link);
    }

    void add_moves(const Plan& plan) {
        const auto add = [&](const std::string& name, const Step& step, const FileState& from,
                             const FileState& to) {
            if (!is_same(from, to)) moves_.push_back({plan.place, name, step.reach, from, to});
        };
        // Folders are writable until what is in them is done.
        for (const auto& [name, step] : plan.steps) add(name, step, step.now, writable(step.now));
        for (auto last = plan.steps.rbegin(); last != plan.steps.rend(); ++last) {
            if (has_to_go_first(last->second)) add(last->first, last->second, writable(last->second.now), {});
        }
        // A change in place comes after the names that are to leave that file have left it.
        for (const bool in_place : {false, true}) {
            for (const auto& [name, step] : plan.steps) {
                if (in_place != (step.reach == Reach::disk_through_hard_links)) continue;
                add(name, step, has_to_go_first(step) ? FileState() : writable(step.now),
                    writable(step.wanted));
            }
        }
        for (auto last = plan.steps.rbegin(); last != plan.steps.rend(); ++last)
            add(last->first, last->second, writable(last->second.wanted), last->second.wanted);
    }

    // A write in place that fails may leave a part of each version, which is nobody else's work.
    void mend_if_half_written(const Move& move) const {
        std::string bytes;
        const FileState now = move.place->look(move.name, move.reach, {}, &bytes);
        const bool is_whole = now.content == move.from.content || now.content == move.to.content;
        if (is_whole || !is_mixture(now, bytes, {{}, move.name, move.from, move.to}, journal_)) return;
        move.place->change(move.name, move.reach, now, move.from, journal_, {});
    }

    void make(const Move& move, const FileState& from, const FileState& to, const CancelToken& cancel) const {
        const UndoPlace& place = *move.place;
        const std::shared_ptr<void> lock = from.is_file() ? place.lock(move.name, cancel) : nullptr;
        const FileState now = place.look(move.name, move.reach, cancel);
        if (is_same(now, to)) return;  // as through another of its hard links
        // A folder is made and given its mode in one move, which may have failed in between.
        const bool is_half_made = now.is_folder() && from.is_folder();
        if (!is_same(now, from) && !is_half_made) fail_as_overtaken(move.name);
        place.change(move.name, move.reach, now, to, journal_, cancel);
    }

    Journal& journal_;
    RecordWriter record_;
    std::vector<Move> moves_;
    std::size_t begun_ = 0;
};

}  // namespace mini_agent::detail
