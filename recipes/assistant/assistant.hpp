// An assistant inside an application: the agent works on a thread of its own, and all that it has to say
// reaches the UI thread through `post`. Copy this file, and give it your toolkit's way to run a function on
// that thread.
#pragma once

#include <future>

#include "mini_agent.hpp"

// Call every member on the UI thread. Its callbacks run there too, and none runs after it is destroyed.
class Assistant {
public:
    using Post = std::function<void(std::function<void()>)>;  // safe from any thread; never waits

    struct View {
        std::function<void(const mini_agent::Event&)> on_event;
        std::function<void(const mini_agent::Approval&)>
            on_approval;  // keep it, and answer when the user has
        std::function<void(const mini_agent::RunResult&)> on_done;
    };

    Assistant(mini_agent::AgentOptions options, mini_agent::Session session, Post post, View view)
        : post_(std::move(post)),
          view_(std::move(view)),
          agent_(asking(std::move(options)), std::move(session)) {
        agent_.subscribe(
            [this](const mini_agent::Event& event) { to_ui([this, event] { view_.on_event(event); }); });
    }

    // Safe in mid-run: the abort ends any request, command or wait for approval, and then the thread is
    // joined.
    ~Assistant() {
        abort();
        if (worker_.valid()) worker_.wait();
    }

    bool busy() const { return worker_.valid(); }

    // A prompt, or during a run a steering message.
    void send(const std::string& text) {
        if (!busy()) return start([this, text](const auto& cancel) { return agent_.prompt(text, cancel); });
        // The run may be over, with its end still on the way to this thread. Then finish() sends the text.
        const std::lock_guard<std::mutex> lock(mutex_);
        ended_ ? too_late_.push_back(text) : agent_.steer(text);
    }

    // Tries again after an error or an abort.
    void resume() {
        if (!busy()) start([this](const auto& cancel) { return agent_.resume(cancel); });
    }

    // The token also reaches a run that its thread has not begun yet, which Agent::abort() would miss.
    void abort() const { cancel_.cancel(); }

    // Goes back to before the newest prompt. What followed it stays in the session, on another branch.
    mini_agent::Result<> undo() {
        // The tree and not messages(): a summary may have taken the prompt's place there.
        const std::vector<mini_agent::TreeNode> nodes = agent_.session().tree();
        const std::string leaf = agent_.session().leaf();
        std::optional<std::size_t> at;
        for (std::size_t i = 0; i < nodes.size(); ++i) at = nodes[i].id == leaf ? i : at;
        while (at && nodes[*at].type != "user") at = nodes[*at].parent;
        if (at) at = nodes[*at].parent;
        return agent_.branch(at ? nodes[*at].id : "");
    }

private:
    mini_agent::AgentOptions asking(mini_agent::AgentOptions options) {
        options.approve = [this](const mini_agent::Approval& approval) {
            to_ui([this, approval] { view_.on_approval(approval); });
        };
        return options;
    }

    void to_ui(std::function<void()> task) {
        post_([alive = std::weak_ptr(alive_), run = std::move(task)] {
            if (!alive.expired()) run();
        });
    }

    void start(std::function<mini_agent::RunResult(const mini_agent::CancelToken&)> work) {
        cancel_ = {};
        ended_ = false;
        worker_ = std::async(std::launch::async, [this, run = std::move(work), cancel = cancel_] {
            const auto unsubscribe = agent_.on<mini_agent::AgentEnd>([this](const auto& /*end*/) {
                const std::lock_guard<std::mutex> lock(mutex_);
                ended_ = true;
            });
            mini_agent::RunResult result = run(cancel);
            unsubscribe();
            to_ui([this] { finish(); });
            return result;
        });
    }

    void finish() {
        mini_agent::RunResult result = worker_.get();
        for (std::string& text : std::exchange(too_late_, {}))
            result.undelivered.push_back({std::move(text)});
        // After a good end, what came too late starts the next run. After a bad one, the view gets it back.
        if (result) {
            for (const auto& late : std::exchange(result.undelivered, {})) send(late.text);
        }
        view_.on_done(result);
    }

    const Post post_;
    const View view_;
    const std::shared_ptr<int> alive_ = std::make_shared<int>();
    mini_agent::Agent agent_;
    mini_agent::CancelToken cancel_;
    std::mutex mutex_;  // for the next two
    bool ended_ = false;
    std::vector<std::string> too_late_;
    std::future<mini_agent::RunResult> worker_;
};
