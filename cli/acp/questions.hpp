// Asking the user in the editor whether a call may run.
#pragma once

#include "../options/settings.hpp"
#include "live_view.hpp"

namespace acp {

class Questions {
public:
    Questions(Editor& editor, LiveView& view) : editor_(editor), view_(view) {}

    // `run` is the run's token, which the editor's answer may cancel.
    void decide(const ma::Approval& approval, Mode mode, const ma::CancelToken& run) {
        const ma::ToolUseBlock& call = approval.call();
        const Permission permission = permission_for(call.name, mode);
        if (permission == Permission::withheld) return approval.answer(read_only_denial());
        if (always_denied_.count(call.name) != 0) return approval.answer(plain_no());
        const ma::ToolResult preview = approval.preview_result();
        if (preview.is_error) return approval.answer(preview);

        const Json question = view_.view_of_question(call, preview.details);
        const bool must_ask = permission == Permission::must_ask && always_allowed_.count(call.name) == 0;
        if (must_ask && !ask(question, call.name, run)) return approval.answer(plain_no());
        view_.show_running(question);
        approval.allow();
    }

private:
    static Json option(const char* kind, const std::string& name) {
        return {{"optionId", kind}, {"name", name}, {"kind", kind}};
    }

    // An error or an unknown answer is a no.
    bool ask(const Json& question, const std::string& tool, const ma::CancelToken& run) {
        const Json options =
            Json::array({option("allow_once", "Allow"), option("allow_always", "Always allow " + tool),
                         option("reject_once", "Deny"), option("reject_always", "Always deny " + tool)});
        const ma::Result<Json> answer =
            editor_.ask("session/request_permission", {{"toolCall", question}, {"options", options}}, run);
        if (!answer) return false;
        const Json& outcome = field(*answer, "outcome");
        // This may come before the notification.
        if (field(outcome, "outcome") == "cancelled") run.cancel();
        if (field(outcome, "outcome") != "selected") return false;
        const std::string choice = string_field(outcome, "optionId");
        if (choice == "allow_always") always_allowed_.insert(tool);
        if (choice == "reject_always") always_denied_.insert(tool);
        return is_among(choice, {"allow_once", "allow_always"});
    }

    Editor& editor_;
    LiveView& view_;
    std::set<std::string> always_allowed_;
    std::set<std::string> always_denied_;
};

}  // namespace acp
