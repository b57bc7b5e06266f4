// Where each typed line goes: to the next run, into the current one, or to a question.
#pragma once

#include <csignal>
#include <deque>

#include "../chat/input.hpp"

// What the main thread shares with the threads that wait for lines and signals.
class Console {
public:
    explicit Console(bool interactive) : input_ended_(!interactive) {}

    void attach(ma::Agent* agent) {
        const std::lock_guard<std::mutex> lock(mutex_);
        agent_ = agent;
    }

    // Reads standard input from now on, on a thread.
    static void watch_input(const std::shared_ptr<Console>& console) {
        const std::shared_ptr<Keyboard> keyboard = console->keyboard_ = Keyboard::open(true);
        if (keyboard) screen().open_editor(keyboard);
        std::thread([console, keyboard] {
            while (keyboard ? console->wait_for_keys(*keyboard, -1) : console->read_piped_line()) {
            }
        }).detach();
    }

    void send(const std::string& line) {
        const std::lock_guard<std::mutex> lock(mutex_);
        if (steerable_ && agent_) {
            agent_->steer(line);
        } else if (!is_blank(line)) {
            prompts_.push_back(line);
            steerable_ = true;
            prompt_.clear();
            changed_.notify_one();
        }
    }

    // Makes the next run a resume, which next_run() gives as an empty prompt.
    void send_resume() {
        const std::lock_guard<std::mutex> lock(mutex_);
        prompts_.emplace_back();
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
        const auto ready = [&] { return !prompts_.empty() || input_ended_ || signal_ != 0; };
        update_prompt([&] {
            run_.reset();
            if (!ready()) prompt_ = "> ";
        });
        std::unique_lock<std::mutex> lock(mutex_);
        changed_.wait(lock, ready);
        if (signal_ != 0 || prompts_.empty()) return std::nullopt;
        std::string prompt = std::move(prompts_.front());
        prompts_.pop_front();
        steerable_ = true;
        return std::pair(std::move(prompt), run_.emplace());
    }

    int signal() {
        const std::lock_guard<std::mutex> lock(mutex_);
        return signal_;
    }

    // Calls `explain`, and waits for a line that is begun after the question. Gives "" if the approval ends
    // first, and nothing if there is no terminal.
    std::optional<std::string> ask(const ma::Approval& approval, const std::function<void()>& explain,
                                   const std::string& question) {
        std::unique_lock<std::mutex> keys(keys_mutex_);
        const std::shared_ptr<Keyboard> keyboard = keyboard_ ? keyboard_ : Keyboard::open(false);
        if (!keyboard) return std::nullopt;
        if (!keyboard_) {
            const std::string ahead = keyboard->typed_ahead();
            screen().open_editor(keyboard, printable(ahead.substr(ahead.rfind('\n') + 1)));
        }
        explain();
        const bool is_open = !keyboard_ || deliver(screen().read_keys(true));
        if (screen().is_typing()) {
            screen().print(Stream::keyboard,
                           question + "\nFirst " + (LineEditor::can_erase ? "finish or clear" : "finish") +
                               " your line, which is no answer to this.\n",
                           Colour::bold);
        }
        keys.unlock();

        update_prompt([&] {
            question_ = question;
            answer_ = is_open ? std::nullopt : std::optional<std::string>("");
        });
        std::optional<std::string> answer;
        while (!answer && approval.pending()) {
            wait_for_keys(*keyboard, 50);
            const std::lock_guard<std::mutex> lock(mutex_);
            answer = answer_;
        }
        update_prompt([&] { question_ = prompt_ = ""; });
        keys.lock();
        if (!keyboard_) screen().close_editor();
        return answer.value_or("");
    }

private:
    void end_input() {
        const std::lock_guard<std::mutex> lock(mutex_);
        input_ended_ = true;
        changed_.notify_one();
    }

    // Unbuffered, so that it takes nothing that is meant for a later reader. False at the end of input.
    bool read_piped_line() {
        std::string line;
        char byte = 0;
        while (read_some(0, &byte, 1) == 1 && byte != '\n') {
            line += byte;
            if (line.size() > max_input)
                return warn("A line of input is over 32 MiB, so the rest is not read"), end_input(), false;
        }
        send(line.substr(0, line.find_last_not_of('\r') + 1));
        if (byte != '\n') end_input();
        return byte == '\n';
    }

    // False at the end of input.
    bool wait_for_keys(Keyboard& keyboard, int milliseconds) {
        if (!keyboard.wait(milliseconds)) return true;
        const std::lock_guard<std::mutex> keys(keys_mutex_);
        const bool is_open = deliver(screen().read_keys(false));
        show_prompt();
        return is_open;
    }

    bool deliver(const std::vector<std::optional<std::string>>& lines) {
        for (const std::optional<std::string>& line : lines) {
            std::unique_lock<std::mutex> lock(mutex_);
            if (!question_.empty() && (prompt_ == question_ || !line)) {
                answer_ = line.value_or("");
                question_ = prompt_ = "";
            } else if (line) {
                lock.unlock();
                send(*line);
            }
        }
        if (lines.empty() || lines.back()) return true;
        screen().close_editor();
        if (std::exchange(keyboard_, nullptr)) end_input();
        return false;
    }

    template <class F>
    void update_prompt(F change) {
        const std::lock_guard<std::mutex> keys(keys_mutex_);
        std::unique_lock<std::mutex> lock(mutex_);
        change();
        lock.unlock();
        show_prompt();
    }

    // A question becomes the prompt only once no older text is in the editor.
    void show_prompt() {
        const bool is_typing = screen().is_typing();
        std::unique_lock<std::mutex> lock(mutex_);
        if (!question_.empty() && !is_typing) prompt_ = question_;
        const std::string prompt = prompt_;
        lock.unlock();
        screen().set_prompt(prompt);
    }

    // It is held while keys are read and their lines delivered, and is taken before mutex_.
    std::mutex keys_mutex_;
    std::shared_ptr<Keyboard> keyboard_;  // while a thread reads it

    // It is never held during input or output, so that a signal always gets through.
    std::mutex mutex_;
    std::condition_variable changed_;
    ma::Agent* agent_ = nullptr;
    std::deque<std::string> prompts_;
    std::optional<ma::CancelToken> run_;
    std::string prompt_, question_;
    std::optional<std::string> answer_;
    bool steerable_ = false;
    bool input_ended_;
    int signal_ = 0;
};
