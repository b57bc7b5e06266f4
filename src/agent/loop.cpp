#include "agent/loop.hpp"

#include "agent/calls.hpp"
#include "agent/compaction.hpp"
#include "agent/queue_state.hpp"
#include "agent/reply.hpp"
#include "core/access.hpp"
#include "core/blocks.hpp"
#include "core/open_calls.hpp"
#include "core/text.hpp"
#include "os/wait.hpp"

namespace mini_agent {
namespace detail {

static constexpr const char* out_of_time = "Stopped, as the budget of time is used up";
static constexpr const char* out_of_tokens = "Stopped, as failed requests have used up the budget of tokens";

class Loop {
public:
    Loop(const AgentOptions& options, Session& session, const LoopInput& input, ContextState& state,
         const std::function<void(const Usage&)>& on_usage, AnswerCheck* answer)
        : options_(options),
          session_(session),
          history_(history_of(session)),
          input_(input),
          queue_(Access::state(input.queue)),
          on_usage_(on_usage),
          answer_(answer),
          cancel_(input.cancel),
          conversation_(
              options, session, state,
              {[this](const Event& event) { emit(event); }, [this](const Usage& usage) { count(usage); },
               [this] {
                   if (budget_is_used_up()) cancel_because(cancel_, out_of_tokens);
               }},
              cancel_) {}

    RunResult run() {
        emit(AgentStart{});
        Result<> outcome = guarded([&] {
            std::optional<CancelTimer> timer;
            if (options_.budget.time.count() > 0) timer.emplace(cancel_, options_.budget.time, out_of_time);
            begin();
            take_turns();
        });
        if (!outcome && outcome.error().kind == ErrorKind::aborted &&
            is_one_of(outcome.error().message, {out_of_time, out_of_tokens})) {
            outcome = guarded([&] { stop_at_limit(EndReason::budget, outcome.error().message); });
        }
        if (const Result<> synced = guarded([&] { history_.sync(); }); outcome) outcome = synced;
        pass_on_warnings();
        if (callback_error_) outcome = *callback_error_;
        if (!outcome) {
            result_.error = outcome.error();
            const ErrorKind kind = outcome.error().kind;
            result_.reason = kind == ErrorKind::aborted ? EndReason::aborted
                             : kind == ErrorKind::limit ? limit_
                                                        : EndReason::error;
        }
        if (result_.reason == EndReason::error) emit(ErrorEvent{outcome.error()});
        emit(AgentEnd{result_.reason, result_.message.text(), result_.usage});
        queue_.hand_back(result_.undelivered);
        return std::move(result_);
    }

private:
    void take_turns() {
        int cut_offs = 0;
        int pauses = 0;
        for (int turn = 1;; ++turn) {
            if (!let_host_prepare(turn)) return;
            deliver_queued();
            emit(TurnStart{turn, options_.max_turns});
            conversation_.effort = {};
            compact_if_due(conversation_);
            deliver_queued();  // a summary takes a while
            const Message& reply = take_reply();
            const bool has_calls = !blocks_of<ToolUseBlock>(reply).empty();
            const bool told_to_stop = has_calls && run_calls(conversation_, reply);
            history_.sync();
            pass_on_warnings();
            emit(TurnEnd{turn, reply.usage});

            fail_if_cancelled(cancel_);
            if (told_to_stop) return;
            cut_offs = is_cut_off(reply) ? cut_offs + 1 : 0;
            if (cut_offs == 3 || (cut_offs > 0 && !has_calls)) {
                stop_at_limit(EndReason::max_tokens, "The reply was cut off by " + what_cut_off(reply));
            }
            pauses = is_paused(reply) ? pauses + 1 : 0;
            if (pauses > 10)
                fail(ErrorKind::bad_reply, "The server paused its turn more than 10 times in a row");
            if (!has_calls && pauses == 0 && !queue_.has_waiting() && accepts_answer(reply)) return;
            check_token_budget();
            if (turn == options_.max_turns) {
                stop_at_limit(EndReason::max_turns,
                              "Stopped at the limit of " + std::to_string(turn) + " turns");
            }
        }
    }

    bool accepts_answer(const Message& reply) {
        std::optional<std::string> complaint = answer_ ? answer_->complain_about(reply) : std::nullopt;
        if (complaint) additions_.push_back(std::move(*complaint));
        return !complaint;
    }

    void pass_on_warnings() {
        for (const std::string& warning : history_.take_warnings()) emit(Warning{warning});
    }

    void begin() {
        pass_on_warnings();
        check_tool_definitions(options_.tools, conversation_.observer.emit);
        if (options_.model.empty()) fail(ErrorKind::invalid_argument, "The model's id is empty");
        const auto is_blank_text = [](const Block& b) {
            return b.get_if<TextBlock>() && is_blank(b.get_if<TextBlock>()->text);
        };
        const std::vector<Block>& prompt = input_.prompt;
        if (!prompt.empty() && std::all_of(prompt.begin(), prompt.end(), is_blank_text)) {
            fail(ErrorKind::invalid_argument, "The prompt is empty");
        }
        if (prompt.empty() && messages().empty() && !queue_.has_waiting()) {
            fail(ErrorKind::invalid_argument, "There is nothing to resume: the history is empty");
        }
        answer_interrupted_calls();
        Message message{Role::user, prompt};
        if (answer_) {
            for (const std::string& warning : answer_->warnings())
                emit(Warning{"In the answer's type, " + warning});
            message.content.emplace_back(TextBlock{"\n\n" + answer_->instructions()});
        }
        if (!prompt.empty()) record(std::move(message));
        conversation_.gather_project_context();
    }

    // A crash or a branch can leave calls without results. They are answered, and never run again.
    void answer_interrupted_calls() {
        const bool has_results =
            !messages().empty() && !blocks_of<ToolResultBlock>(messages().back()).empty();
        const std::size_t back = has_results ? 2 : 1;
        if (messages().size() < back) return;
        OpenCalls calls;
        for (const ToolUseBlock* call : blocks_of<ToolUseBlock>(messages()[messages().size() - back]))
            calls.add(*call);
        for (const Block& block : messages().back().content) {
            if (block.get_if<ToolResultBlock>()) calls.answer(block);
        }
        Message answers;
        for (const auto& [call, result] : calls.pairs()) {
            if (!result) answers.content.emplace_back(unknown_outcome(call->id));
        }
        if (!answers.content.empty()) record(std::move(answers));
    }

    // False if the host ends the run.
    bool let_host_prepare(int number) {
        if (!options_.before_turn) return true;
        fail_if_cancelled(cancel_);
        Turn turn(session_);
        turn.number = number;
        turn.usage = result_.usage;
        turn.model = conversation_.model();
        options_.before_turn(turn);
        if (turn.model.empty()) fail(ErrorKind::invalid_argument, "The model's id is empty");
        conversation_.set_model(std::move(turn.model));
        for (const std::string& text : Access::added(turn)) additions_.push_back(text);
        if (turn.stop) record_additions();
        return !turn.stop;
    }

    void record_additions() {
        for (std::string& text : std::exchange(additions_, {})) {
            if (!is_blank(text)) record({Role::user, {TextBlock{std::move(text)}}});
        }
    }

    void deliver_queued() {
        fail_if_cancelled(cancel_);
        if (!messages().empty() && is_paused(messages().back())) return;
        const auto model_is_done = [&] {
            return messages().empty() || messages().back().role == Role::assistant;
        };
        while (std::optional<std::string> text = queue_.take(model_is_done())) {
            result_.undelivered.push_back({*text});  // until it is in the session
            record({Role::user, {TextBlock{std::move(*text)}}});
            result_.undelivered.pop_back();
            fail_if_cancelled(cancel_);
        }
        record_additions();
        if (model_is_done()) record({Role::user, {TextBlock{continue_prompt}}});
    }

    const Message& take_reply() {
        record(next_reply(conversation_));
        return result_.message = messages().back();
    }

    bool budget_is_used_up() const {
        const Usage& usage = result_.usage;
        const std::int64_t budget = options_.budget.tokens;
        return budget > 0 && usage.total() + usage.cache_read + usage.cache_write >= budget;
    }

    void check_token_budget() {
        if (!budget_is_used_up()) return;
        stop_at_limit(EndReason::budget, "Stopped, as the budget of " +
                                             std::to_string(options_.budget.tokens) + " tokens is used up");
    }

    [[noreturn]] void stop_at_limit(EndReason limit, const std::string& message) {
        limit_ = limit;
        emit(Warning{message});
        fail(ErrorKind::limit, message);
    }

    const std::vector<Message>& messages() const { return history_.messages(); }

    void record(Message message) {
        for (Block& block : message.content) {
            const auto* text = block.get_if<TextBlock>();
            if (text && message.role == Role::user) block = TextBlock{mend_utf8(text->text)};
        }
        const bool model_spoke_last = !messages().empty() && messages().back().role == Role::assistant;
        const bool begins_work = is_prompt(message) && (conversation_.prompt_id.empty() || model_spoke_last);
        const std::string id = history_.append(std::move(message));
        if (begins_work) conversation_.prompt_id = id;
        emit(MessageEvent{messages().back()});
    }

    void count(const Usage& usage) {
        result_.usage += usage;
        if (on_usage_) on_usage_(usage);
    }

    // A callback that throws winds the run down as an abort would, so that the history stays whole.
    void emit(const Event& event) {
        try {
            if (input_.on_event) input_.on_event(event);
        } catch (...) {
            if (!callback_error_)
                callback_error_ = {ErrorKind::other, "A callback threw: " + current_error().message};
            cancel_.cancel();
        }
    }

    const AgentOptions& options_;
    const Session& session_;
    History& history_;
    const LoopInput& input_;
    StateOf<MessageQueue>& queue_;
    const std::function<void(const Usage&)>& on_usage_;
    AnswerCheck* const answer_;
    const CancelToken cancel_;
    Conversation conversation_;
    std::vector<std::string> additions_;  // text for the next turn, which waits while one is paused
    RunResult result_;
    EndReason limit_ = EndReason::error;
    std::optional<Error> callback_error_;
};

RunResult run_loop(const AgentOptions& options, Session& session, const LoopInput& input, ContextState& state,
                   const std::function<void(const Usage&)>& on_usage, AnswerCheck* answer) {
    return Loop(options, session, input, state, on_usage, answer).run();
}

}  // namespace detail

RunResult run_loop(const AgentOptions& options, Session& session, const LoopInput& input) {
    detail::ContextState state;
    LoopInput own = input;
    own.cancel = input.cancel.child();
    return detail::run_loop(options, session, own, state, nullptr, nullptr);
}

}  // namespace mini_agent
