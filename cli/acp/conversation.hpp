// One session of the editor: an agent, its questions, and the thread on which its prompt runs.
#pragma once

#include <atomic>
#include <thread>

#include "../options/agent_options.hpp"
#include "../terminal/jobs.hpp"
#include "updates.hpp"

namespace acp {

// Its members are for the thread that reads the editor's messages.
class Conversation {
public:
    Conversation(Rpc& rpc, const Options& flags, std::string id, const std::filesystem::path& cwd,
                 Offers offers, ma::Session session)
        : rpc_(rpc),
          id_(std::move(id)),
          files_(std::make_shared<EditorFiles>(make_workspace(flags, flags.settings, cwd), rpc, id_, cwd,
                                               offers)),
          updates_(rpc, id_, files_),
          window_(flags.agent.compaction.context_window),
          agent_(options_for(flags, cwd), std::move(session)) {
        agent_.subscribe([this](const ma::Event& event) { updates_.on_event(event); });
        agent_.on<ma::TurnEnd>([this](const ma::TurnEnd&) {
            const ma::ContextSize size = agent_.context_size();
            updates_.send("usage_update",
                          {{"used", size.tokens}, {"size", window_ > 0 ? window_ : size.threshold}});
        });
    }

    ~Conversation() {
        cancel();
        if (thread_.joinable()) thread_.join();
        end_jobs_of(*files_);
    }

    void replay() { updates_.replay(agent_.session()); }
    void cancel() const { cancel_.cancel(); }
    void require_idle() const {
        if (is_running_) throw Refusal(no_request, "The session is busy with a prompt");
    }

    // It answers the request when the run has ended.
    void prompt(const Json& request, std::vector<ma::Block> blocks, const ma::CancelToken& stop) {
        require_idle();
        if (thread_.joinable()) thread_.join();
        cancel_ = stop.child();
        is_running_ = true;
        thread_ = std::thread([this, request, prompt = std::move(blocks)] {
            const std::string before = agent_.session().leaf();
            const ma::RunResult run = agent_.prompt(prompt, cancel_);
            const char* reason = stop_reason(run);
            // The entry after the branch makes it last.
            if (run.error && run.error->kind == ma::ErrorKind::refusal && agent_.branch(before))
                (void)agent_.append_custom({{"refused", true}});
            is_running_ = false;
            if (reason) return rpc_.respond(request, {{"stopReason", reason}});
            rpc_.refuse(request, run.error->kind == ma::ErrorKind::invalid_argument ? bad_params : internal,
                        to_string(*run.error));
        });
    }

private:
    ma::AgentOptions options_for(const Options& flags, const std::filesystem::path& cwd) {
        ma::AgentOptions options = agent_options(flags, flags.settings, files_);
        options.undo = true;
        add_project_context(options, flags, cwd, warn);
        options.approve = [this](const ma::Approval& approval) { decide(approval); };
        options.after_call = [this](const ma::ToolUseBlock&, ma::ToolResult& result) {
            updates_.end_call(result);
        };
        return options;
    }

    // Null for an error.
    const char* stop_reason(const ma::RunResult& run) const {
        if (cancel_.cancelled()) return "cancelled";
        if (run) return "end_turn";
        if (run.reason == ma::EndReason::max_tokens) return "max_tokens";
        if (run.reason == ma::EndReason::max_turns) return "max_turn_requests";
        return run.error->kind == ma::ErrorKind::refusal ? "refusal" : nullptr;
    }

    void decide(const ma::Approval& approval) {
        const ma::ToolResult change = approval.preview_result();
        if (change.is_error) return approval.answer(change);
        Json shown = updates_.with_diff(change.details);
        if (!is_allowed(shown, approval.call().name)) return approval.answer(plain_no());
        shown["status"] = "in_progress";
        updates_.send("tool_call_update", std::move(shown));
        approval.allow();
    }

    // Asks the user, unless they have answered for all calls of this tool.
    bool is_allowed(const Json& call, const std::string& tool) {
        if (const auto remembered = always_.find(tool); remembered != always_.end())
            return remembered->second;
        const Json choice = ask(call, tool);
        if (choice == "allow_always" || choice == "reject_always") always_[tool] = choice == "allow_always";
        return choice == "allow_always" || choice == "allow_once";
    }

    // The kind of the option that the user has chosen, or anything else.
    Json ask(const Json& call, const std::string& tool) {
        Json options = Json::array();
        const auto offer = [&](const char* kind, const std::string& name) {
            options.push_back({{"optionId", kind}, {"name", name}, {"kind", kind}});
        };
        offer("allow_once", "Allow");
        offer("allow_always", "Always allow " + tool);
        offer("reject_once", "Deny");
        offer("reject_always", "Always deny " + tool);
        const ma::Result<Json> answer =
            rpc_.ask("session/request_permission",
                     {{"sessionId", id_}, {"toolCall", call}, {"options", options}}, cancel_);
        const Json outcome = answer ? field(*answer, "outcome") : Json();
        // This may come before the notification.
        if (field(outcome, "outcome") == "cancelled") cancel();
        return field(outcome, "outcome") == "selected" ? field(outcome, "optionId") : Json();
    }

    Rpc& rpc_;
    const std::string id_;
    const std::shared_ptr<EditorFiles> files_;
    Updates updates_;
    const std::int64_t window_;
    std::map<std::string, bool> always_ = {{"read", true}, {"list_dir", true}};
    ma::Agent agent_;
    ma::CancelToken cancel_;
    std::atomic<bool> is_running_{false};
    std::thread thread_;
};

}  // namespace acp
