// A small application around assistant.hpp: assistant [SESSION_FILE]
// Its "UI" is an event loop on the main thread, with a line of input for each button.
#include "assistant.hpp"

#include <condition_variable>
#include <deque>
#include <iostream>
#include <thread>

namespace ma = mini_agent;

// Stands for Qt's, GTK's or a game's main loop.
class EventLoop {
public:
    void post(std::function<void()> task) {
        const std::lock_guard<std::mutex> lock(mutex_);
        tasks_.push_back(std::move(task));
        posted_.notify_one();
    }

    void run_one() {
        std::unique_lock<std::mutex> lock(mutex_);
        posted_.wait(lock, [&] { return !tasks_.empty(); });
        const std::function<void()> task = std::move(tasks_.front());
        tasks_.pop_front();
        lock.unlock();
        task();
    }

private:
    std::mutex mutex_;
    std::condition_variable posted_;
    std::deque<std::function<void()>> tasks_;
};

static void show_event(const ma::Event& event) {
    if (const auto* delta = event.get_if<ma::TextDelta>()) std::cout << delta->text << std::flush;
    if (const auto* end = event.get_if<ma::ToolCallEnd>())
        std::cout << "\n[" << end->name << "] " << end->output << std::endl;
    if (event.get_if<ma::Retry>()) std::cout << "\n[trying again]" << std::endl;
}

static void show_result(const ma::RunResult& run) {
    for (const auto& late : run.undelivered) std::cout << "\n[not sent: " << late.text << "]";
    std::cout << (run ? "\n[done]" : "\n[stopped: " + to_string(*run.error) + "]") << std::endl;
}

int main(int argc, char** argv) {
    ma::Result<ma::Session> session = argc > 1 ? ma::Session::open(argv[1]) : ma::Session();
    if (!session) {
        std::cerr << to_string(session.error()) << '\n';
        return 1;
    }
    const auto loop = std::make_shared<EventLoop>();
    std::optional<ma::Approval> question;
    const auto ask = [&](const ma::Approval& approval) {
        if (approval.call().name == "read") return approval.allow();
        question = approval;
        std::cout << "\n[allow " << approval.call().name << " " << approval.call().input << "? /yes or /no]"
                  << std::endl;
    };
    Assistant assistant({}, std::move(*session), [loop](auto task) { loop->post(std::move(task)); },
                        {show_event, ask, show_result});

    bool open = true;
    const auto press = [&](const std::string& line) {
        if (line == "/quit") {
            open = false;
        } else if (line == "/yes" || line == "/no") {
            if (question) line == "/yes" ? question->allow() : question->deny("the user said no");
        } else if (line == "/abort") {
            assistant.abort();
        } else if (line == "/resume") {
            assistant.resume();
        } else if (line == "/undo") {
            const ma::Result<> undone = assistant.undo();
            std::cout << (undone ? "[went back]" : "[" + undone.error().message + "]") << std::endl;
        } else if (!line.empty()) {
            assistant.send(line);
        }
    };
    std::cout << "Type a prompt, or during a run a correction. Buttons: /abort /resume /undo /yes /no /quit"
              << std::endl;
    std::cin.tie(nullptr);
    std::thread keyboard([&] {
        for (std::string line; std::getline(std::cin, line) && line != "/quit";)
            loop->post([&, line] { press(line); });
        loop->post([&] { press("/quit"); });
    });
    while (open) loop->run_one();
    keyboard.join();
}
