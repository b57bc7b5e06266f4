// An editor's lines: whatever they hold, only JSON-RPC comes back, and a later request is still answered.
#pragma once

#include <condition_variable>

#include "require.hpp"
// It needs the implementation before it.
#include "cli/acp/server.hpp"

// The input chooses the folder, so the calls must be harmless in any.
struct HarmlessModel : ma::Provider {
    ma::Result<ma::Message> complete(const ma::Request& request, const ma::CancelToken& /*cancel*/) override {
        require_sendable(request.messages);
        ma::Message reply{ma::Role::assistant, {ma::TextBlock{"Hm"}}};
        reply.stop_reason = "end_turn";
        if (!ma::detail::is_prompt(request.messages.back())) return reply;
        reply.content.emplace_back(ma::ToolUseBlock{"a", "read", {{"path", "no such file"}}});
        reply.content.emplace_back(ma::ToolUseBlock{"b", "bash", {{"command", "true"}}});
        return reply;
    }
};

// In the input, @cwd stands for a folder, and @session for the id of the newest session.
inline void fuzz_acp(std::string_view input) {
    const std::string scratch = ma::detail::concat(ma::detail::to_text(ma::detail::temporary_directory()),
                                                   "/mini_agent-fuzz-", ma::detail::process_id());
    std::filesystem::create_directory(scratch);
    Options flags;
    flags.session.folder = scratch;
    flags.agent.provider = std::make_shared<HarmlessModel>();
    std::mutex mutex;
    std::condition_variable changed;
    std::string session;
    bool is_quiet = true, has_answered = false;
    const auto take = [&](const std::string& line) {
        const ma::Json message = ma::Json::parse(line);
        require(message["jsonrpc"] == "2.0" && line.find('\n') == line.size() - 1);
        require(message.count("method") + message.count("result") + message.count("error") == 1);
        const std::lock_guard lock(mutex);
        const std::string_view id = ma::detail::string_at(field(message, "result"), "sessionId");
        if (!id.empty()) session = id;
        has_answered = field(message, "id") == "the last" || has_answered;
        is_quiet = message.contains("id") || is_quiet;
        changed.notify_all();
    };
    {
        acp::Server server(flags, take, {});
        for (const std::string_view given : ma::detail::split(input, "\n")) {
            std::unique_lock lock(mutex);
            const std::string line =
                ma::detail::replace_all(ma::detail::replace_all(given, "@cwd", scratch), "@session", session);
            is_quiet = false;
            lock.unlock();
            server.take_line(line);
            // A run gets a moment to ask its next question, so that a later line can answer it.
            lock.lock();
            changed.wait_for(lock, std::chrono::milliseconds(2), [&] { return is_quiet; });
        }
        server.take_line(R"({"id":"the last","method":"session/list"})");
    }
    require(has_answered);
    std::filesystem::remove_all(scratch);
}
