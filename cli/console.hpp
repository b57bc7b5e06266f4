// Typed lines: prompts, steering and the answers to approvals.
#pragma once

#include <fcntl.h>
#include <poll.h>
#include <termios.h>
#include <unistd.h>

#include <condition_variable>
#include <csignal>
#include <deque>
#include <mutex>
#include <thread>

#include "text.hpp"

// Unbuffered, so that it takes nothing that is meant for a later reader. Nothing at the end of input.
inline std::optional<std::string> read_line(int fd) {
    std::string line;
    char byte = 0;
    while (::read(fd, &byte, 1) == 1) {
        if (byte == '\n') return line.substr(0, line.find_last_not_of('\r') + 1);
        line += byte;
    }
    return line.empty() ? std::nullopt : std::optional(line);
}

inline void answer(const ma::Approval& approval, const std::string& line) {
    std::string word;
    for (const char c : line)
        word.append(c == ' ' ? 0 : 1, static_cast<char>(std::tolower(static_cast<unsigned char>(c))));
    if (word == "y" || word == "yes") return approval.allow();
    const bool plain_no = word.empty() || word == "n" || word == "no";
    approval.deny(plain_no ? "the user said no" : "the user said: " + line);
}

// What the main thread shares with the threads that wait for lines and signals.
class Console {
public:
    explicit Console(bool interactive) : input_ended_(!interactive) {}

    void attach(ma::Agent* agent) {
        const std::lock_guard<std::mutex> lock(mutex_);
        agent_ = agent;
    }

    // Nothing stands for the end of input.
    void on_line(const std::optional<std::string>& line) {
        const std::lock_guard<std::mutex> lock(mutex_);
        input_ended_ = input_ended_ || !line;
        if (asking_ && asking_->pending()) {
            answer(*asking_, line.value_or(""));
        } else if (line && steerable_ && agent_) {
            agent_->steer(*line);
        } else if (line && !is_blank(*line)) {
            prompts_.push_back(*line);
            steerable_ = true;
        }
        changed_.notify_one();
    }

    // True if the program is to end.
    bool on_signal(int number) {
        const std::lock_guard<std::mutex> lock(mutex_);
        if (!run_ || input_ended_ || number != SIGINT) signal_ = number;
        if (run_) run_->cancel();
        changed_.notify_one();
        return signal_ != 0;
    }

    // From here on a line is the next prompt, and the run hands back those that came too late.
    void on_run_end() {
        const std::lock_guard<std::mutex> lock(mutex_);
        steerable_ = false;
    }

    // Waits for a prompt, and gives it with the token for its run. Nothing when it is time to exit.
    std::optional<std::pair<std::string, ma::CancelToken>> next_run() {
        std::unique_lock<std::mutex> lock(mutex_);
        run_.reset();
        const auto ready = [&] { return !prompts_.empty() || input_ended_ || signal_ != 0; };
        const bool shows_prompt = !ready() && ::isatty(STDIN_FILENO) == 1;
        if (shows_prompt) std::cerr << "> ";
        changed_.wait(lock, ready);
        if (signal_ != 0 || prompts_.empty()) {
            if (shows_prompt) std::cerr << '\n';
            return std::nullopt;
        }
        std::string prompt = std::move(prompts_.front());
        prompts_.pop_front();
        steerable_ = true;
        return std::pair(std::move(prompt), run_.emplace());
    }

    int signal() {
        const std::lock_guard<std::mutex> lock(mutex_);
        return signal_;
    }

    void ask(const ma::Approval& approval) {
        const ma::ToolUseBlock& call = approval.call();
        if (call.name == "read" || call.name == "list_dir") return approval.allow();
        const int terminal = ::open("/dev/tty", O_RDWR | O_CLOEXEC);
        if (terminal < 0) return approval.deny("there is no terminal on which to ask the user");
        std::string question;
        for (const auto& field : call.input.items())
            question += "  " + field.key() + ": " + spelled_out(as_text(field.value())) + "\n";
        question = printable(question) + "Allow " + call.name + "? [y/N, or a reason] ";

        std::unique_lock<std::mutex> lock(mutex_);
        const bool keyboard_is_read = !input_ended_ && ::isatty(STDIN_FILENO) == 1;
        ::tcflush(terminal, TCIFLUSH);  // what was typed before the question is no answer to it
        if (keyboard_is_read) asking_ = approval;
        lock.unlock();
        if (::write(terminal, question.data(), question.size()) < 0) approval.deny("the terminal is gone");
        for (pollfd wait{terminal, POLLIN, 0}; !keyboard_is_read && approval.pending();) {
            if (::poll(&wait, 1, 50) > 0) answer(approval, read_line(terminal).value_or(""));
        }
        ::close(terminal);
    }

private:
    std::mutex mutex_;
    std::condition_variable changed_;
    ma::Agent* agent_ = nullptr;
    std::deque<std::string> prompts_;
    std::optional<ma::CancelToken> run_;
    std::optional<ma::Approval> asking_;
    bool steerable_ = false;
    bool input_ended_;
    int signal_ = 0;
};

inline void watch_keyboard(const std::shared_ptr<Console>& console) {
    std::thread([console] {
        while (const std::optional<std::string> line = read_line(STDIN_FILENO)) console->on_line(line);
        console->on_line(std::nullopt);
    }).detach();
}
