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
    login_needed = -32000,
    not_found = -32002
};

// Thrown to answer a request with an error.
struct RpcError : std::runtime_error {
    RpcError(Code why, const std::string& message) : std::runtime_error(message), code(why) {}
    Code code;
};

inline std::string required_string(const Json& json, const char* key) {
    if (!field(json, key).is_string())
        throw RpcError(bad_params, std::string("\"") + key + "\" must be a string");
    return string_field(json, key);
}

// Safe from any thread.
class Rpc {
public:
    explicit Rpc(std::function<void(const std::string& line)> write) : write_(std::move(write)) {}

    void respond(const Json& id, const Json& result) { send({{"id", id}, {"result", result}}); }
    void respond_with_error(const Json& id, Code code, const std::string& message) {
        send({{"id", id}, {"error", {{"code", code}, {"message", message}}}});
    }
    void notify(const char* method, const Json& params) { send({{"method", method}, {"params", params}}); }

    // If `work` throws, that is the answer to the request.
    void guard(const Json& id, const std::function<void()>& work) {
        try {
            work();
        } catch (const RpcError& error) {
            respond_with_error(id, error.code, error.what());
        } catch (const std::exception& failure) {
            respond_with_error(id, internal, failure.what());
        }
    }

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
        const Json& error = field(answer, "error");
        if (error.is_null()) return field(answer, "result");
        return ma::Error{ma::ErrorKind::file, "The editor says: " + reason_in(error)};
    }

    // An answer that nobody waits for is dropped.
    void take_answer(Json answer) {
        if (!answer["id"].is_number_integer()) return;
        const std::lock_guard<std::mutex> lock(mutex_);
        const auto waiting = waiting_.find(answer["id"].get<std::int64_t>());
        if (waiting == waiting_.end()) return;
        waiting->second.answer = std::move(answer);
        waiting->second.settled.cancel();
    }

private:
    struct Waiting {
        ma::CancelToken settled;
        Json answer;
    };

    // The SDKs put "Internal error" into the message, and the cause into the data.
    static std::string reason_in(const Json& error) {
        const std::string message = as_text(field(error, "message"));
        const Json& data = field(error, "data");
        return data.is_null() ? message : message + " (" + without_middle(as_text(data), 500) + ")";
    }

    void send(Json message) {
        message["jsonrpc"] = "2.0";
        const std::string line = to_line(message) + '\n';
        const std::lock_guard<std::mutex> lock(write_mutex_);
        write_(line);
    }

    const std::function<void(const std::string&)> write_;
    std::mutex write_mutex_;
    std::mutex mutex_;  // for the next two
    std::map<std::int64_t, Waiting> waiting_;
    std::int64_t last_id_ = 0;
};

}  // namespace acp
