// JSON-RPC with the editor: what we send, and the answers that we wait for.
#pragma once

#include <map>
#include <mutex>

#include "../text/json.hpp"

namespace acp {

using ma::Json;

enum Code {
    no_json = -32700,
    no_request = -32600,
    no_method = -32601,
    bad_params = -32602,
    internal = -32603,
    not_found = -32002
};

// Thrown to answer a request with an error.
struct Refusal : std::runtime_error {
    Refusal(Code why, const std::string& message) : std::runtime_error(message), code(why) {}
    Code code;
};

inline std::string text_at(const Json& json, const char* key) {
    if (!field(json, key).is_string())
        throw Refusal(bad_params, std::string("\"") + key + "\" must be a string");
    return field(json, key).get<std::string>();
}

// Safe from any thread.
class Rpc {
public:
    explicit Rpc(std::function<void(const std::string& line)> write) : write_(std::move(write)) {}

    void respond(const Json& id, const Json& result) { send({{"id", id}, {"result", result}}); }
    void refuse(const Json& id, Code code, const std::string& message) {
        send({{"id", id}, {"error", {{"code", code}, {"message", message}}}});
    }
    void notify(const char* method, const Json& params) { send({{"method", method}, {"params", params}}); }

    // Waits for the editor's answer, or until `cancel` is cancelled.
    ma::Result<Json> ask(const char* method, const Json& params, const ma::CancelToken& cancel) {
        const ma::Error aborted{ma::ErrorKind::aborted, "Aborted by user"};
        if (cancel.cancelled()) return aborted;
        const ma::CancelToken settled = cancel.child();
        std::unique_lock<std::mutex> lock(mutex_);
        const auto waiting = waiting_.emplace(++last_id_, Waiting{settled, {}}).first;
        lock.unlock();
        send({{"id", waiting->first}, {"method", method}, {"params", params}});
        settled.wait_for(std::chrono::milliseconds::max());
        lock.lock();
        const Json answer = std::move(waiting->second.answer);
        waiting_.erase(waiting);
        if (answer.is_null()) return aborted;
        if (field(answer, "error").is_null()) return field(answer, "result");
        return ma::Error{ma::ErrorKind::file,
                         "The editor says: " + as_text(field(answer["error"], "message"))};
    }

    // An answer that nobody waits for is dropped.
    void take_answer(Json answer) {
        const std::lock_guard<std::mutex> lock(mutex_);
        const auto waiting = answer["id"].is_number_integer()
                                 ? waiting_.find(answer["id"].get<std::int64_t>())
                                 : waiting_.end();
        if (waiting == waiting_.end()) return;
        waiting->second.answer = std::move(answer);
        waiting->second.settled.cancel();
    }

private:
    struct Waiting {
        ma::CancelToken settled;
        Json answer;
    };

    void send(Json message) {
        message["jsonrpc"] = "2.0";
        const std::string line = message.dump(-1, ' ', false, Json::error_handler_t::replace) + '\n';
        const std::lock_guard<std::mutex> lock(write_mutex_);
        write_(line);
    }

    const std::function<void(const std::string&)> write_;
    std::mutex write_mutex_, mutex_;
    std::map<std::int64_t, Waiting> waiting_;
    std::int64_t last_id_ = 0;
};

}  // namespace acp
