// --acp: the Agent Client Protocol, version 1. docs/acp.md says what an editor gets.
#pragma once

#include "conversation.hpp"
#include "prompt.hpp"

namespace acp {

inline constexpr std::size_t max_line = std::size_t{64} << 20;

// It takes the editor's lines, one at a time, and leaves all slow work to other threads. Destroying it aborts
// all runs.
class Server {
public:
    // Cancelling `stop` aborts all runs too.
    Server(Options options, std::function<void(const std::string&)> write, const ma::CancelToken& stop)
        : host_{std::move(options), Rpc(std::move(write)), stop.child()} {}
    Server(const Server&) = delete;
    Server& operator=(const Server&) = delete;
    ~Server() { host_.stop.cancel(); }

    void take_line(const std::string& line) {
        Rpc& rpc = host_.rpc;
        if (line.size() > max_line)
            return rpc.respond_with_error(nullptr, no_request, "The line is longer than 64 MiB");
        if (is_blank(line)) return;
        ma::Result<Json> message = ma::parse_json(line);
        if (!message) return rpc.respond_with_error(nullptr, no_json, message.error().message);

        const Json& id = field(*message, "id");
        const Json& method = field(*message, "method");
        const Json& params = field(*message, "params");
        const bool has_id = message->contains("id");
        const bool has_outcome = message->contains("result") || message->contains("error");
        if (has_id && has_outcome && method.is_null()) return rpc.take_answer(std::move(*message));
        const bool is_valid_id = id.is_string() || id.is_number() || id.is_null();
        if (!method.is_string() || !is_valid_id)
            return rpc.respond_with_error(is_valid_id ? id : Json(), no_request,
                                          "That is no JSON-RPC request");
        if (has_id) return rpc.guard(id, [&] { take_request(method, params, id); });

        const auto found = open_.find(string_field(params, "sessionId"));
        if (method == "session/cancel" && found != open_.end()) found->second->cancel();
    }

private:
    void take_request(const std::string& method, const Json& params, const Json& id) {
        if (method == "initialize") return host_.rpc.respond(id, initialize(params));
        if (method == "session/new") return host_.rpc.respond(id, create(params));
        if (method == "session/set_config_option") return set_config_option(params, id);
        if (method == "session/set_mode") return set_mode(params, id);
        if (method == "session/prompt")
            return opened(params)->prompt(id, prompt_from(field(params, "prompt")));
        if (method == "session/load") return load(params, id);
        if (method == "session/list") return list(params, id);
        if (method == "session/close") return close(params, id);
        if (method != "session/cancel") throw RpcError(no_method, "There is no method " + method);
        opened(params)->cancel();
        host_.rpc.respond(id, Json::object());
    }

    Json initialize(const Json& params) {
        const Json& offered = field(params, "clientCapabilities");
        host_.offers.reads_files = field(field(offered, "fs"), "readTextFile") == true;
        host_.offers.writes_files = field(field(offered, "fs"), "writeTextFile") == true;
        host_.offers.shows_notices = is_offer(field(field(offered, "session"), "notices"));
        host_.offers.shows_compaction = is_offer(field(field(offered, "session"), "compaction"));
        const Json capabilities = {
            {"loadSession", true},
            {"promptCapabilities", {{"image", true}, {"embeddedContext", true}}},
            {"sessionCapabilities", {{"list", Json::object()}, {"close", Json::object()}}}};
        return {{"protocolVersion", 1},
                {"agentCapabilities", capabilities},
                {"agentInfo", {{"name", "mini-agent"}, {"version", MINI_AGENT_VERSION}}},
                {"authMethods", Json::array()}};
    }

    static bool is_offer(const Json& capability) { return capability.is_object() || capability == true; }

    Json create(const Json& params) {
        const std::string id = new_session_id();
        const auto conversation = std::make_shared<Conversation>(host_, id, folder_in(params));
        open_[id] = conversation;
        Json result = conversation->describe();
        result["sessionId"] = id;
        return result;
    }

    void load(const Json& params, const Json& request) {
        const std::filesystem::path cwd = folder_in(params);
        const std::string id = required_string(params, "sessionId");
        forget_failed_loads();
        std::shared_ptr<Conversation>& conversation = open_[id];
        if (conversation) conversation->require_idle();
        std::shared_ptr<Conversation> former = std::move(conversation);
        conversation = std::make_shared<Conversation>(host_, id, cwd);
        conversation->load(request, std::move(former), worker_.when_done());
    }

    void forget_failed_loads() {
        for (auto entry = open_.begin(); entry != open_.end();)
            entry = entry->second->has_failed_to_load() ? open_.erase(entry) : std::next(entry);
    }

    void list(const Json& params, const Json& request) {
        const std::string cwd = field(params, "cwd").is_null() ? "" : required_string(params, "cwd");
        worker_.add([this, request, cwd] {
            host_.rpc.guard(request, [&] {
                host_.rpc.respond(request,
                                  {{"sessions", list_sessions(host_.options.session, to_path(cwd))}});
            });
        });
    }

    // The answer comes when its commands have ended and its file is free.
    void close(const Json& params, const Json& request) {
        std::shared_ptr<Conversation> conversation = opened(params);
        open_.erase(string_field(params, "sessionId"));
        conversation->close();
        worker_.add([this, request, closed = std::move(conversation)]() mutable {
            closed.reset();
            host_.rpc.respond(request, Json::object());
        });
    }

    // An editor may show the mode in both of its forms, so a change of one is told in the other.
    void set_config_option(const Json& params, const Json& request) {
        Conversation& conversation = *opened(params);
        const std::string option = required_string(params, "configId");
        const std::string value = required_string(params, "value");
        const Json options = conversation.choose(option, value);
        if (option == "mode") conversation.editor().update("current_mode_update", {{"currentModeId", value}});
        host_.rpc.respond(request, {{"configOptions", options}});
    }

    void set_mode(const Json& params, const Json& request) {
        Conversation& conversation = *opened(params);
        const Json options = conversation.choose("mode", required_string(params, "modeId"));
        conversation.editor().update("config_option_update", {{"configOptions", options}});
        host_.rpc.respond(request, Json::object());
    }

    const std::shared_ptr<Conversation>& opened(const Json& params) const {
        const auto found = open_.find(required_string(params, "sessionId"));
        if (found == open_.end() || found->second->has_failed_to_load())
            throw RpcError(not_found, "No session with that id is open");
        return found->second;
    }

    static std::filesystem::path folder_in(const Json& params) {
        std::filesystem::path cwd = to_path(required_string(params, "cwd"));
        std::error_code error;
        if (!cwd.is_absolute() || !std::filesystem::is_directory(cwd, error))
            throw RpcError(bad_params, "\"cwd\" must be the absolute path of a folder, which " +
                                           to_text(cwd) + " is not");
        if (!field(params, "mcpServers").empty())
            warn("MCP servers are not supported, so those of this session are ignored");
        return cwd;
    }

    Host host_;
    std::map<std::string, std::shared_ptr<Conversation>> open_;
    Worker worker_;
};

}  // namespace acp
