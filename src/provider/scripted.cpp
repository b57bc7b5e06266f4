#include "provider/scripted.hpp"

#include <list>
#include <mutex>

#include "core/blocks.hpp"

namespace mini_agent {

struct ScriptedProvider::State {
    std::mutex mutex;
    std::list<Step> steps;
    std::size_t requests = 0;
    std::vector<Message> last_messages;
};

ScriptedProvider::ScriptedProvider() : state_(std::make_unique<State>()) {}
ScriptedProvider::~ScriptedProvider() = default;

ScriptedProvider& ScriptedProvider::say(std::string text) { return reply({TextBlock{std::move(text)}}); }

ScriptedProvider& ScriptedProvider::call(std::string tool, Json input) {
    return reply({ToolUseBlock{"", std::move(tool), std::move(input)}});
}

ScriptedProvider& ScriptedProvider::reply(std::vector<Block> content, std::string stop_reason) {
    Message message{Role::assistant, std::move(content)};
    message.stop_reason = std::move(stop_reason);
    return then([message](const Request&, const CancelToken&) { return message; });
}

ScriptedProvider& ScriptedProvider::fail(Error error) {
    return then([failure = std::move(error)](const Request&, const CancelToken&) { return failure; });
}

ScriptedProvider& ScriptedProvider::then(Step step) {
    const std::lock_guard lock(state_->mutex);
    state_->steps.push_back(std::move(step));
    return *this;
}

std::size_t ScriptedProvider::request_count() const {
    const std::lock_guard lock(state_->mutex);
    return state_->requests;
}

std::vector<Message> ScriptedProvider::last_messages() const {
    const std::lock_guard lock(state_->mutex);
    return state_->last_messages;
}

Result<Message> ScriptedProvider::complete(const Request& request, const CancelToken& cancel) {
    std::unique_lock lock(state_->mutex);
    const std::string number = std::to_string(++state_->requests);
    state_->last_messages = request.messages;
    if (state_->steps.empty())
        return Error{ErrorKind::other, "The script has no reply for request " + number};
    const Step step = std::move(state_->steps.front());
    state_->steps.pop_front();
    lock.unlock();

    Result<Message> result = step(request, cancel);
    if (!result) return result;
    int calls = 0;
    for (Block& block : result->content) {
        const auto* use = block.get_if<ToolUseBlock>();
        if (!use) continue;
        const std::string id = "call_" + number + "_" + std::to_string(++calls);
        if (use->id.empty()) block = ToolUseBlock{id, use->name, use->input, use->caller};
    }
    result->role = Role::assistant;
    if (result->stop_reason.empty()) result->stop_reason = calls > 0 ? "tool_use" : "end_turn";
    if (result->model.empty()) result->model = "scripted";
    return result;
}

}  // namespace mini_agent
