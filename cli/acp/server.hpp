// --acp: the Agent Client Protocol, version 1. docs/acp.md says what an editor gets.
#pragma once

#include "../sessions/history.hpp"
#include "../sessions/open.hpp"
#include "conversation.hpp"
#include "prompt.hpp"

namespace acp {

inline constexpr std::size_t max_line = std::size_t{64} << 20;

// It takes the editor's lines, one at a time. Destroying it aborts all runs.
class Server {
public:
    // Cancelling `stop` aborts all runs too.
    Server(Options flags, std::function<void(const std::string&)> write, const ma::CancelToken& stop)
        : flags_(std::move(flags)),
          directory_(to_path(flags_.session.folder)),
          stop_(stop),
          rpc_(std::move(write)) {}

    void take_line(const std::string& line) {
        if (line.size() > max_line) return rpc_.refuse(nullptr, no_request, "The line is longer than 64 MiB");
        if (is_blank(line)) return;
        ma::Result<Json> message = ma::parse_json(line);
        if (!message) return rpc_.refuse(nullptr, no_json, message.error().message);
        const Json& id = field(*message, "id");
        const Json& method = field(*message, "method");
        const bool has_id = message->contains("id"),
                   id_is_valid = id.is_string() || id.is_number() || id.is_null();
        if (has_id && method.is_null() && (message->contains("result") || message->contains("error")))
            return rpc_.take_answer(std::move(*message));
        if (!method.is_string() || !id_is_valid)
            return rpc_.refuse(id_is_valid ? id : Json(), no_request, "That is no JSON-RPC request");
        if (!has_id && method != "session/cancel") return;
        try {
            const std::optional<Json> result = handle(method, field(*message, "params"), id);
            if (has_id && result) rpc_.respond(id, *result);
        } catch (const Refusal& refusal) {
            if (has_id) rpc_.refuse(id, refusal.code, refusal.what());
        } catch (const std::exception& failure) {
            if (has_id) rpc_.refuse(id, internal, failure.what());
        }
    }

private:
    // Nothing if the answer comes later.
    std::optional<Json> handle(const std::string& method, const Json& params, const Json& id) {
        if (method == "initialize") return initialize(params);
        if (method == "session/new") return create(params);
        if (method == "session/list") return list(params);
        if (method == "session/prompt")
            return opened(params)->second->prompt(id, prompt_from(field(params, "prompt")), stop_),
                   std::nullopt;
        if (method == "session/load") {
            load(params);
        } else if (method == "session/cancel") {
            opened(params)->second->cancel();
        } else if (method == "session/close") {
            open_.erase(opened(params));
        } else {
            throw Refusal(no_method, "There is no method " + method);
        }
        return Json::object();
    }

    Json initialize(const Json& params) {
        const Json& files = field(field(params, "clientCapabilities"), "fs");
        offers_ = {field(files, "readTextFile") == true, field(files, "writeTextFile") == true};
        const Json capabilities = {
            {"loadSession", true},
            {"promptCapabilities", {{"image", true}, {"embeddedContext", true}}},
            {"sessionCapabilities", {{"list", Json::object()}, {"close", Json::object()}}}};
        return {{"protocolVersion", 1},
                {"agentCapabilities", capabilities},
                {"agentInfo", {{"name", "mini-agent"}, {"version", MINI_AGENT_VERSION}}},
                {"authMethods", Json::array()}};
    }

    Json create(const Json& params) {
        const std::filesystem::path cwd = folder_in(params);
        ma::Session session = require(ma::Session::create(directory_));
        require(session.append_custom({{"acp_cwd", to_text(cwd)}}));
        const std::string id = to_text(session.path().stem());
        open_[id] = std::make_unique<Conversation>(rpc_, flags_, id, cwd, offers_, std::move(session));
        return {{"sessionId", id}};
    }

    void load(const Json& params) {
        const std::filesystem::path cwd = folder_in(params);
        const std::string id = text_at(params, "sessionId");
        // The id comes from outside, so it is only ever compared with the names that are there.
        for (const ma::SessionInfo& info : require(ma::session_files(directory_))) {
            if (to_text(info.path.stem()) != id) continue;
            if (open_.count(id) != 0) open_.at(id)->require_idle();
            open_.erase(id);
            auto loaded = std::make_unique<Conversation>(rpc_, flags_, id, cwd, offers_,
                                                         require(ma::Session::open(info.path)));
            return (open_[id] = std::move(loaded))->replay();
        }
        throw Refusal(not_found, "There is no session " + id);
    }

    Json list(const Json& params) const {
        const std::string wanted = field(params, "cwd").is_null() ? "" : text_at(params, "cwd");
        Json sessions = Json::array();
        for (const ma::SessionInfo& info : require(ma::session_files(directory_))) {
            const ma::Result<ma::Session> start = start_of_session(info.path);
            if (!start) continue;
            std::string cwd = start->folder(), title;
            for (const ma::SessionEntry& entry : start->entries()) {
                if (field(entry.data, "acp_cwd").is_string()) cwd = entry.data["acp_cwd"];
                if (title.empty()) title = first_line(prompt_in(entry.message));
            }
            if (cwd.empty() || (!wanted.empty() && to_path(cwd) / "" != to_path(wanted) / "")) continue;
            const auto time = static_cast<std::time_t>(info.modified);
            std::ostringstream date;
            date << std::put_time(std::gmtime(&time), "%Y-%m-%dT%H:%M:%SZ");
            sessions.push_back(
                {{"sessionId", to_text(info.path.stem())}, {"cwd", cwd}, {"updatedAt", date.str()}});
            if (!title.empty()) sessions.back()["title"] = title;
        }
        return {{"sessions", std::move(sessions)}};
    }

    using Conversations = std::map<std::string, std::unique_ptr<Conversation>>;

    Conversations::iterator opened(const Json& params) {
        const auto found = open_.find(text_at(params, "sessionId"));
        if (found == open_.end()) throw Refusal(not_found, "No session with that id is open");
        return found;
    }

    static std::filesystem::path folder_in(const Json& params) {
        std::filesystem::path cwd = to_path(text_at(params, "cwd"));
        if (std::error_code error; !cwd.is_absolute() || !std::filesystem::is_directory(cwd, error))
            throw Refusal(bad_params,
                          "\"cwd\" must be the absolute path of a folder, which " + to_text(cwd) + " is not");
        if (!field(params, "mcpServers").empty())
            warn("MCP servers are not supported, so those of this session are ignored");
        return cwd;
    }

    template <class T>
    static T require(ma::Result<T> result) {
        if (!result) throw Refusal(internal, to_string(result.error()));
        return std::move(*result);
    }

    const Options flags_;
    const std::filesystem::path directory_;
    const ma::CancelToken stop_;
    Rpc rpc_;
    Offers offers_;
    Conversations open_;
};

}  // namespace acp
