// What a run has used of its limits. It counts from the prompt, so a run that resumes a pause starts with
// what the run before it had used.
#pragma once

#include "agent/options.hpp"
#include "os/wait.hpp"
#include "session/entries.hpp"

namespace mini_agent::detail {

class Meter {
public:
    // A sub-agent also spends from the budget that `parent` counts.
    Meter(const Budget& budget, const Meter* parent) : budget_(budget), parent_(parent) {}

    int turn() const { return turn_; }
    void begin_turn() { ++turn_; }

    const Usage& usage() const { return usage_; }
    void add(const Usage& usage) { usage_ += usage; }

    // The budget of tokens, of this run or one above it, that is used up. Nothing if none is.
    std::optional<std::int64_t> spent_budget() const {
        for (const Meter* meter = this; meter; meter = meter->parent_) {
            const std::int64_t tokens = meter->budget_.tokens;
            if (tokens != 0 && all_tokens(meter->usage_) >= tokens) return tokens;
        }
        return std::nullopt;
    }

    // From the first call on, time passes, and `run` is cancelled when none is left.
    void start_clock(const CancelToken& run) {
        if (started_) return;
        started_ = Clock::now();
        if (budget_.time.count() == 0) return;
        const char* reason = "Stopped, as the budget of time is used up";
        if (budget_.time <= earlier_time_) return cancel_because(run, reason);
        timer_.emplace(run, budget_.time - earlier_time_, reason);
    }
    void stop_timer() { timer_.reset(); }

    void save_into(Progress& progress) const {
        Millis time = earlier_time_;
        if (started_) time += std::chrono::floor<Millis>(Clock::now() - *started_);
        progress.turn = turn_;
        progress.usage = usage_;
        progress.milliseconds = time.count();
    }

    void go_on_from(const Progress& progress) {
        MINI_AGENT_DETAIL_ASSERT(turn_ == 0 && !started_);
        // 0.3.0 has saved no number.
        turn_ = static_cast<int>(std::clamp<std::int64_t>(progress.turn, 1, INT_MAX / 2));
        usage_ = progress.usage;
        earlier_time_ = Millis(progress.milliseconds);
    }

private:
    const Budget budget_;
    const Meter* const parent_;
    int turn_ = 0;
    Usage usage_;
    Millis earlier_time_{0};
    std::optional<Clock::time_point> started_;
    std::optional<CancelTimer> timer_;
};

}  // namespace mini_agent::detail
