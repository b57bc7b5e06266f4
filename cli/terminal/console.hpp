// Where each typed line goes: to the next run, into the current one, or to a question.
#pragma once

#include <csignal>
#include <deque>

#include "screen.hpp"

// What the main thread is to do next.
struct Task {
    enum class Kind { prompt, resume, compact };
    Kind kind = Kind::prompt;
    std::string text{};
    ma::CancelToken cancel{};  // Ctrl-C cancels it
};

// What the main thread shares with the threads that wait for lines and signals.
class Console {
public:
    explicit Console(bool is_interactive) : has_input_ended_(!is_interactive) {}

    // Reads standard input from now on, on a thread.
    static void watch_input(const std::shared_ptr<Console>& console) {
        const std::shared_ptr<Keyboard> keyboard = Keyboard::open(true);
        console->keyboard_ = keyboard;
        if (keyboard) screen().open_editor(keyboard);
        std::thread([console, keyboard] {
            bool is_open = true;
            while (is_open)
                is_open = keyboard ? console->wait_for_keys(*keyboard, -1) : console->read_piped_line();
        }).detach();
    }

    // The agent that lines steer, or null.
    void attach(ma::Agent* agent) {
        const std::lock_guard<std::mutex> lock(mutex_);
        agent_ = agent;
        if (!agent) return;
        for (const std::string& line : std::exchange(early_steering_, {})) agent->steer(line);
    }

    void send(const std::string& line) {
        const std::lock_guard<std::mutex> lock(mutex_);
        if (is_steerable_ && agent_) return agent_->steer(line);
        if (is_steerable_) return early_steering_.push_back(line);
        tasks_.push_back({Task::Kind::prompt, line});
        if (!is_blank(line)) {
            is_steerable_ = true;
            prompt_.clear();
        }
        changed_.notify_one();
    }

    void send(Task::Kind kind) {
        const std::lock_guard<std::mutex> lock(mutex_);
        tasks_.push_back({kind});
    }

    // True if the program is to end. While lines are read, Ctrl-C stops only the run.
    bool on_signal(int number) {
        const std::lock_guard<std::mutex> lock(mutex_);
        const bool stops_only_run = number == SIGINT && running_ && !has_input_ended_;
        if (!stops_only_run) signal_ = number;
        if (running_) running_->cancel();
        changed_.notify_one();
        return signal_ != 0;
    }

    // The one that ends the program, or 0.
    int signal() {
        const std::lock_guard<std::mutex> lock(mutex_);
        return signal_;
    }

    // From here on a line is the next prompt, and the run hands back those that came too late.
    void on_run_end() {
        const std::lock_guard<std::mutex> lock(mutex_);
        is_steerable_ = false;
    }

    // Waits for the user. An empty line is passed over, unless it `resumes`. Nothing when it is time to exit.
    std::optional<Task> next_task(bool empty_line_resumes) {
        while (std::optional<Task> task = wait_for_task()) {
            const bool is_empty_line = task->kind == Task::Kind::prompt && is_blank(task->text);
            if (is_empty_line && !empty_line_resumes) continue;
            if (is_empty_line) task->kind = Task::Kind::resume;
            update_prompt([&] {
                is_steerable_ = task->kind != Task::Kind::compact;
                running_ = task->cancel;
                if (signal_ != 0) running_->cancel();
                prompt_.clear();
            });
            return task;
        }
        return std::nullopt;
    }

    // Calls `explain`, and waits for a line that is begun after the question. Gives "" if the question stops
    // being open first, and nothing if there is no terminal.
    std::optional<std::string> ask(const std::function<void()>& explain, const std::string& question,
                                   const std::function<bool()>& is_open) {
        std::unique_lock<std::mutex> keys(keys_mutex_);
        const std::shared_ptr<Keyboard> keyboard = keyboard_ ? keyboard_ : Keyboard::open(false);
        if (!keyboard) return std::nullopt;
        if (!keyboard_) {
            const std::string ahead = keyboard->typed_ahead();
            screen().open_editor(keyboard, printable(ahead.substr(ahead.rfind('\n') + 1)));
        }
        explain();
        // Lines that were finished before the question go where they would have gone.
        const bool can_answer = !keyboard_ || deliver(screen().read_keys(true));
        if (screen().is_typing()) ask_to_finish_line(question);
        keys.unlock();

        std::string answer = can_answer ? wait_for_answer(*keyboard, question, is_open) : "";
        keys.lock();
        if (!keyboard_) screen().close_editor();
        return answer;
    }

private:
    std::optional<Task> wait_for_task() {
        const auto is_ready = [&] { return !tasks_.empty() || has_input_ended_ || signal_ != 0; };
        update_prompt([&] {
            running_.reset();
            if (!is_ready()) prompt_ = "> ";
        });
        std::unique_lock<std::mutex> lock(mutex_);
        changed_.wait(lock, is_ready);
        if (signal_ != 0 || tasks_.empty()) return std::nullopt;
        Task task = std::move(tasks_.front());
        tasks_.pop_front();
        return task;
    }

    static void ask_to_finish_line(const std::string& question) {
        const std::string verb = LineEditor::can_erase ? "finish or clear" : "finish";
        const std::string advice = "First " + verb + " your line, which is no answer to this.";
        screen().print(Stream::keyboard, question + "\n" + advice + "\n", Colour::bold);
    }

    std::string wait_for_answer(Keyboard& keyboard, const std::string& question,
                                const std::function<bool()>& is_open) {
        update_prompt([&] {
            question_ = question;
            answer_.reset();
        });
        std::optional<std::string> answer;
        while (!answer && is_open()) {
            wait_for_keys(keyboard, 50);
            const std::lock_guard<std::mutex> lock(mutex_);
            answer = answer_;
        }
        update_prompt([&] { drop_question(); });
        return answer.value_or("");
    }

    void drop_question() {
        question_.clear();
        prompt_.clear();
    }

    void end_input() {
        const std::lock_guard<std::mutex> lock(mutex_);
        has_input_ended_ = true;
        changed_.notify_one();
    }

    // Unbuffered, so that it takes nothing that is meant for a later reader. False at the end of input.
    bool read_piped_line() {
        constexpr std::size_t max_size = std::size_t{32} << 20;
        std::string line;
        char byte = 0;
        while (line.size() <= max_size && read_some(0, &byte, 1) == 1 && byte != '\n') line += byte;
        const bool has_newline = byte == '\n';
        if (line.size() > max_size) {
            warn("A line of input is over 32 MiB, so the rest is not read");
        } else if (has_newline || !line.empty()) {
            send(line.substr(0, line.find_last_not_of('\r') + 1));
        }
        if (!has_newline) end_input();
        return has_newline;
    }

    // False at the end of input.
    bool wait_for_keys(Keyboard& keyboard, int milliseconds) {
        if (!keyboard.wait(milliseconds)) return true;
        const std::lock_guard<std::mutex> keys(keys_mutex_);
        const bool is_open = deliver(screen().read_keys(false));
        show_prompt();
        return is_open;
    }

    // False at the end of input, for which the last of `lines` is nothing.
    bool deliver(const std::vector<std::optional<std::string>>& lines) {
        for (const std::optional<std::string>& line : lines) {
            const bool is_answer = take_as_answer(line);
            if (!is_answer && line) send(*line);
        }
        if (lines.empty() || lines.back()) return true;
        screen().close_editor();
        if (keyboard_) end_input();
        keyboard_.reset();
        return false;
    }

    // A line answers only a question that was its prompt. The end of input answers any.
    bool take_as_answer(const std::optional<std::string>& line) {
        const std::lock_guard<std::mutex> lock(mutex_);
        if (question_.empty()) return false;
        if (line && prompt_ != question_) return false;
        answer_ = line.value_or("");
        drop_question();
        return true;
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
    Strings early_steering_;  // from before there is an agent
    std::deque<Task> tasks_;
    std::optional<ma::CancelToken> running_;
    std::string prompt_;
    std::string question_;
    std::optional<std::string> answer_;
    bool is_steerable_ = false;  // a run is going on, or is about to
    bool has_input_ended_;
    int signal_ = 0;
};
