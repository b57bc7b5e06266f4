// The proof of recovery. A seed draws a server, and then prompts, outages, moods of the server, failures of
// the store, sub-agents, budgets, aborts, pauses, decisions, kills and restarts. `simulation FIRST COUNT`
// runs that many seeds, and names each that fails. With a count of 1, it prints every request and event.
#define DOCTEST_CONFIG_DISABLE
#include <iostream>

// The helpers of the unit tests, compiled here so that they are optimised.
// NOLINTBEGIN(bugprone-suspicious-include)
#include "../support/rules.cpp"
#include "../support/server.cpp"
#include "../support/support.cpp"
#include "../support/system.cpp"
// NOLINTEND(bugprone-suspicious-include)
#include "whole.hpp"

namespace {

struct WorkArgs {
    int number = 0;
    void describe(ma::Params& p) { p.required("number", number); }
};

struct Tally {
    int recoveries = 0;
    // Of sub-agents.
    int pauses = 0;
    int kills = 0;
    int budgets = 0;
};

class Simulation {
public:
    Simulation(unsigned seed, bool traces) : dice_{std::mt19937(seed)}, traces_(traces) {
        ma::AnthropicOptions provider;
        provider.use_environment = false;
        provider.base_url = "http://simulated";
        provider.max_tokens = SimulatedServer::max_tokens;
        provider.max_retries = 1;
        provider.retry_delay = 0ms;
        provider.transport = [this](const auto& request, auto& receiver, const auto&) {
            if (traces_) std::cout << "-> " << request.body.size() << " bytes: " << request.body << '\n';
            return server_(request, receiver);
        };
        options_.provider = ma::anthropic_provider(provider);
        options_.system_prompt = "Work.";
        options_.tools = {ma::Tool("work", "", [this](const WorkArgs& args) { return work(args.number); })};
        options_.max_turns = 3;
        options_.compaction.context_window =
            dice_.one_in(3) ? static_cast<std::int64_t>(server_.window()) : 0;
        options_.compaction.keep_messages = dice_.below(6);
        // Children and grandchildren have no hook and no budget of their own.
        for (std::size_t generations = dice_.below(3); generations > 0; --generations)
            options_.tools.add(ma::agent_tool("delegate", "", options_));
        options_.budget.tokens = dice_.one_in(4) ? 1 + static_cast<std::int64_t>(dice_.below(8000)) : 0;
        options_.approve = [this](const ma::Approval& approval) {
            if (!pauses_ || !dice_.one_in(3)) return approval.allow();
            forbidden_.insert(number_of(approval.call()));
            approval.defer();
        };
        // A kill is a store that takes nothing more, and a restart.
        store_.fails = [this] {
            const bool fails = --writes_until_failure_ == 0;
            if (fails && dice_.one_in(2)) {
                is_killed_ = true;
                if (sub_agents_running_ > 0) ++tally.kills;
            }
            return fails || is_killed_;
        };
    }

    void run() {
        restart();
        for (int step = 0; step < 6; ++step) take_step(step == 5 || dice_.one_in(2));
        check_with_healthy_server(*agent_);
    }

    Tally tally;

private:
    // A call of a sub-agent has no number.
    static int number_of(const ma::ToolUseBlock& call) { return call.input.value("number", -1); }

    void restart() {
        agent_.emplace(options_, store_.open());
        agent_->subscribe([this](const ma::Event& event) {
            if (event.get_if<ma::TurnStart>()) ++turns_;
            watch(event);
        });
    }

    ma::ToolResult work(int number) {
        if (number == 0 || !calls_run_.insert(number).second)
            fault_ = "a call ran twice, or one of an unfinished reply ran";
        if (forbidden_.count(number) != 0) fault_ = "a call ran that was not allowed";
        if (pauses_ && dice_.one_in(10)) return ma::ToolResult::deferred();
        ma::ToolResult result(dice_.one_in(12)
                                  ? SimulatedServer::taboo
                                  : repeat("r", dice_.pick<std::size_t>({5, 5, 200, 200, 1200, 9000}) /
                                                    (calls_run_.size() > 20 ? 10 : 1)));
        result.output += newest_result_ = " RESULT-" + std::to_string(number) + ".";
        if (dice_.one_in(8)) result.images = {{tiny_png, "image/png"}};
        if (dice_.one_in(20)) result.details = Json::parse("{", nullptr, false);
        return result;
    }

    void watch(const ma::Event& event) {
        if (const auto* inner = event.get_if<ma::SubAgentEvent>()) return watch_sub_agent(inner->event);
        if (traces_) std::cout << event.type() << ' ' << event.to_json()["data"] << '\n';
        if (event.get_if<ma::TurnStart>()) {
            server_.turn = {};
            const std::int64_t budget = options_.budget.tokens;
            if (budget > 0 && server_.billed >= budget) fault_ = "a turn began after the budget was used up";
        }
        // The first request, its one retry, and 16 more. An outage may earn later ones their retry too.
        if (server_.turn.requests > 18 + outage_) fault_ = "a turn took more requests than its bound";
        if (server_.turn.paid_failures > 2 + outage_) fault_ = "a failure was paid for again and again";
        if (const auto* compaction = event.get_if<ma::Compaction>()) {
            if (compaction->estimated_tokens <= threshold() && !server_.turn.named_an_overflow)
                fault_ = "neither the threshold nor a named overflow has compacted";
        }
        if (const auto* message = event.get_if<ma::MessageEvent>())
            finished_.push_back(R"({"id":")" + message->message.id);
        if (const auto* end = event.get_if<ma::ToolCallEnd>();
            end && !end->is_error && end->name == "work" && end->output != "Given")
            finished_.push_back(newest_result_);
        if (const auto* warning = event.get_if<ma::Warning>())
            tally.recoveries += has(warning->message, "refused") ? 1 : 0;
        if (--events_until_abort_ == 0) agent_->abort();
        if (event.get_if<ma::ToolCallEnd>() && dice_.one_in(15)) agent_->steer("Left");
    }

    void watch_sub_agent(const ma::Event& event) {
        if (event.get_if<ma::AgentStart>()) {
            ++sub_agents_running_;
            if (!is_calm_ && dice_.one_in(3)) writes_until_failure_ = 1 + static_cast<int>(dice_.below(6));
        }
        if (const auto* end = event.get_if<ma::AgentEnd>()) {
            --sub_agents_running_;
            if (end->reason == ma::EndReason::paused) ++tally.pauses;
            if (end->reason == ma::EndReason::budget) ++tally.budgets;
        }
        watch(event);
    }

    std::int64_t threshold() const {
        const std::int64_t window = options_.compaction.context_window;
        return window > 0 ? window / 5 * 4 : 100000;
    }

    // In a `calm` step nothing goes wrong but the history, so a prompt that the server takes alone is
    // answered, unless two failures have been paid for.
    void take_step(bool calm) {
        is_calm_ = calm;
        const auto mishap_at = [&](std::size_t latest) {
            return !calm && dice_.one_in(3) ? 1 + static_cast<int>(dice_.below(latest)) : 0;
        };
        server_.outage = outage_ = mishap_at(8);
        writes_until_failure_ = mishap_at(8);
        events_until_abort_ = mishap_at(20);
        using Mood = SimulatedServer::Mood;
        server_.mood = calm ? Mood::steady
                            : dice_.pick({Mood::steady, Mood::steady, Mood::at_random, Mood::at_random,
                                          Mood::in_turns, Mood::misconfigured, Mood::blocks_half_way});
        if (dice_.one_in(3)) restart();
        pauses_ = dice_.one_in(3);

        const std::string text = dice_.one_in(15)
                                     ? SimulatedServer::taboo
                                     : repeat("p", dice_.pick<std::size_t>({9, 9, 9, 400, 1400, 9000}));
        std::vector<ma::Block> prompt = {ma::TextBlock{text}, ma::ImageBlock{tiny_png, "image/png"}};
        if (!dice_.one_in(8)) prompt.pop_back();
        const Strings lines_before = store_.lines;
        server_.billed = 0;
        turns_ = 0;
        ma::RunResult run = !calm && dice_.one_in(5) ? agent_->resume() : agent_->prompt(prompt);
        while (!is_killed_ && run.reason == ma::EndReason::paused && (calm || !dice_.one_in(6))) {
            if (dice_.one_in(2)) restart();
            for (const ma::WaitingCall& waiting : agent_->session().waiting()) decide(waiting);
            if (dice_.one_in(2)) restart();
            run = agent_->resume();
        }
        if (std::exchange(is_killed_, false)) restart();

        require(server_.complaint.empty(), "an invalid request: " + server_.complaint);
        require(fault_.empty(), fault_);
        require(turns_ <= options_.max_turns, "a prompt took more turns than its limit");
        if (calm && server_.takes_alone(text, options_.tools.size()) && server_.turn.paid_failures < 2) {
            const bool is_at_limit =
                run.reason == ma::EndReason::max_turns || run.reason == ma::EndReason::budget;
            require(run || is_at_limit, "stuck: " + to_string(run.error.value_or(ma::Error{})));
        }
        check_store(lines_before);

        Lines copy;
        copy.lines = store_.lines;
        ma::Agent other(options_, copy.open());
        check_with_healthy_server(other);
    }

    void decide(const ma::WaitingCall& waiting) {
        const int number = number_of(waiting.call);
        for (std::size_t times = dice_.below(3); times > 0; --times) {
            const bool allows = !waiting.needs_result && dice_.one_in(2);
            const std::size_t lines = store_.lines.size();
            (void)(allows ? agent_->allow(waiting.call.id) : agent_->answer(waiting.id, "Given"));
            if (store_.lines.size() == lines) continue;
            forbidden_.erase(number);
            if (!allows) forbidden_.insert(number);
        }
    }

    void check_with_healthy_server(ma::Agent& agent) {
        require(agent.context_size().threshold == threshold(), "the threshold is no longer the host's");
        writes_until_failure_ = events_until_abort_ = 0;
        const Strings lines = store_.lines;
        bool has_compacted = false;
        const auto unsubscribe = agent.on<ma::Compaction>([&](const auto&) { has_compacted = true; });
        server_.healthy = true;
        server_.billed = 0;
        require(static_cast<bool>(agent.prompt("Hello again")), "a healthy server has not answered");
        server_.healthy = false;
        unsubscribe();
        require(server_.complaint.empty(), "an invalid request: " + server_.complaint);
        // A named window lowers max_tokens as it fills.
        if (options_.compaction.context_window == 0)
            require(server_.received["max_tokens"] == SimulatedServer::max_tokens,
                    "max_tokens is not the host's");
        if (!has_compacted) require_whole_conversation(lines, server_.received);
    }

    void check_store(const Strings& lines_before) {
        require(std::equal(lines_before.begin(), lines_before.end(), store_.lines.begin()),
                "a line has changed");
        for (const std::string& piece : std::exchange(finished_, {})) {
            const auto holds_it = [&](const std::string& line) { return has(line, piece); };
            require(std::any_of(store_.lines.rbegin(), store_.lines.rend(), holds_it), "lost: " + piece);
        }
        const ma::Session reopened = store_.open();
        require(reopened.warnings().empty(), "the store has a line that cannot be read");
        require(as_saved(describe(reopened.messages())) == as_saved(describe(agent_->messages())),
                "memory and store differ");
    }

    static std::string as_saved(std::string text) {
        for (std::size_t at = 0; (at = text.find("<discarded>", at)) != std::string::npos;)
            text.replace(at, 11, "null");
        return text;
    }

    Dice dice_;
    const bool traces_;
    SimulatedServer server_{dice_};
    Lines store_;
    ma::AgentOptions options_;
    std::optional<ma::Agent> agent_;
    int writes_until_failure_ = 0;
    int events_until_abort_ = 0;
    bool is_calm_ = false;
    bool pauses_ = false;
    bool is_killed_ = false;
    std::set<int> calls_run_, forbidden_;
    std::string newest_result_;
    Strings finished_;  // what the store must hold
    int turns_ = 0;     // of the outermost agent, in this step
    int sub_agents_running_ = 0;
    int outage_ = 0;
    std::string fault_;
};

}  // namespace

int main(int argc, char** argv) {
    if (argc != 3) return std::cerr << "Usage: simulation FIRST COUNT\n", 2;
    const auto first = static_cast<unsigned>(std::stoul(argv[1]));
    const auto count = static_cast<unsigned>(std::stoul(argv[2]));
    unsigned failed = 0;
    Tally all;
    for (unsigned seed = first; seed < first + count; ++seed) {
        Simulation simulation(seed, count == 1);
        try {
            simulation.run();
        } catch (const std::exception& fault) {
            if (++failed <= 20)
                std::cout << "seed " << seed << ": " << std::string(fault.what()).substr(0, 2000) << '\n';
        }
        all.recoveries += simulation.tally.recoveries;
        all.pauses += simulation.tally.pauses;
        all.kills += simulation.tally.kills;
        all.budgets += simulation.tally.budgets;
    }
    std::cout << "simulation: " << count << " seeds, " << all.recoveries << " recoveries; sub-agents paused "
              << all.pauses << " times, were killed " << all.kills << " times and ran out of budget "
              << all.budgets << " times; " << failed << " failed\n";
    const bool has_met_all = all.recoveries > 0 && all.pauses > 0 && all.kills > 0 && all.budgets > 0;
    return failed == 0 && (has_met_all || count == 1) ? 0 : 1;
}
