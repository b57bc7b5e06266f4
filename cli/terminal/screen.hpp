// All output. On a terminal it goes above a footer, which is the line being typed or else the status.
#pragma once

#include <condition_variable>
#include <mutex>
#include <thread>
#include <utility>

#include "../failure.hpp"
#include "line_editor.hpp"
#include "status.hpp"

enum class Stream { out = 1, err = 2, keyboard };

// All members are safe from any thread.
class Screen {
public:
    // Drops control characters. False if the stream cannot be written.
    bool print(Stream stream, std::string_view text, Colour colour = Colour::none) {
        const std::string safe = printable(text);
        if (safe.empty()) return true;
        std::unique_lock<std::mutex> lock(mutex_);
        last_output_ = Clock::now();
        if (stream == Stream::keyboard || is_terminal_[static_cast<int>(stream)]) {
            held_.push_back({stream, safe, colour});
            return refresh();
        }
        // A pipe may lead to this terminal, so the footer keeps away from its lines too.
        if (footer_ == Footer::status || LineEditor::can_erase) erase_footer();
        pipe_in_line_ = safe.back() != '\n';
        lock.unlock();
        return write_all(static_cast<int>(stream), safe);
    }

    // False if the status could erase typed text, or the terminal could not erase the status.
    bool can_show_status() {
        const std::lock_guard<std::mutex> lock(mutex_);
        return is_status_possible();
    }

    // While no output comes, a spinner says what is going on, below the rows of `output`. "" for nothing.
    void set_status(const std::string& activity, std::string detail = "", std::string output = "") {
        const std::lock_guard<std::mutex> lock(mutex_);
        status_.detail = std::move(detail);
        status_.output = std::move(output);
        if (status_.activity == activity) return;
        status_.activity = activity;
        status_.began = Clock::now();
        if (activity.empty() && footer_ == Footer::status) erase_footer();
        if (!has_ticker_) std::thread([this] { keep_ticking(); }).detach();
        has_ticker_ = true;
        status_changed_.notify_one();
    }

    void open_editor(const std::shared_ptr<Keyboard>& keyboard, const std::string& half_line = "") {
        const std::lock_guard<std::mutex> lock(mutex_);
        erase_footer();
        keyboard_ = keyboard;
        editor_.emplace(keyboard, half_line);
        terminal_ = keyboard->stream();
    }

    void close_editor() {
        const std::lock_guard<std::mutex> lock(mutex_);
        erase_footer();
        editor_.reset();
        prompt_.clear();
        refresh();
        terminal_ = 2;
        keyboard_.reset();
    }

    // With "", the editor shows only while it holds text.
    void set_prompt(const std::string& prompt) {
        const std::lock_guard<std::mutex> lock(mutex_);
        if (prompt_ != prompt) erase_footer();
        prompt_ = prompt;
        refresh();
    }

    bool is_typing() {
        const std::lock_guard<std::mutex> lock(mutex_);
        if (!editor_) return false;
        return !editor_->text().empty() || keyboard_->holds_text();
    }

    // As LineEditor::read().
    std::vector<std::optional<std::string>> read_keys(bool all) {
        const std::lock_guard<std::mutex> lock(mutex_);
        if (!editor_) return {std::nullopt};
        if (LineEditor::can_erase) {
            if (!keyboard_->wait(0)) return {};
            show_editor();
        }
        std::vector<std::optional<std::string>> lines = editor_->read(all);
        if (lines.empty()) return lines;
        // No newline is echoed for the end of input, so the row of the prompt is still open.
        const bool is_row_open = !lines.back() && footer_ == Footer::editor;
        if (is_row_open && !LineEditor::can_erase) editor_->hide();
        footer_ = LineEditor::can_erase ? Footer::editor : Footer::none;
        column_ = 0;
        return lines;
    }

    void redraw() {
        const std::lock_guard<std::mutex> lock(mutex_);
        erase_footer();
        refresh();
    }

    // Leaves the terminal to another program until `stop` returns.
    void suspend(const std::function<void()>& stop) {
        const std::lock_guard<std::mutex> lock(mutex_);
        erase_footer();
        stop();
        column_ = 0;
        refresh();
    }

private:
    using Clock = std::chrono::steady_clock;
    enum class Footer { none, status, editor };
    struct Piece {
        Stream stream;
        std::string text;
        Colour colour;
    };

    bool is_status_possible() const { return escapes_ && (LineEditor::can_erase || !editor_); }

    // What has scrolled off the screen cannot be erased, so output waits until a long paste is sent.
    bool must_output_wait(std::string_view typed, const TerminalSize& size) const {
        const bool has_question = !held_.empty() && held_.back().stream == Stream::keyboard;
        if (footer_ != Footer::editor || has_question) return false;
        const auto newlines = std::count(typed.begin(), typed.end(), '\n');
        const auto wrapped_rows = static_cast<long>(typed.size()) / size.columns;
        return newlines + wrapped_rows + 2 > size.rows;
    }

    // Writes the output that is held, and then the editor if it is wanted. False if a write has failed.
    bool refresh() {
        const std::string_view typed = editor_ ? editor_->text() : "";
        const TerminalSize size = terminal_size(terminal_);
        if (must_output_wait(typed, size)) return true;
        const bool has_something_to_edit = !prompt_.empty() || !typed.empty();
        const bool wants_editor = editor_ && has_something_to_edit;
        const bool has_idle_editor = footer_ == Footer::editor && !wants_editor;
        if (!held_.empty() || has_idle_editor) erase_footer();

        bool is_written = true;
        for (const Piece& piece : std::exchange(held_, {})) {
            const int stream = piece.stream == Stream::keyboard ? terminal_ : static_cast<int>(piece.stream);
            if (!write_all(stream, painted(piece.text, piece.colour))) is_written = false;
            advance(piece.text, size.columns);
        }
        // Without a prompt, the terminal's own echo is all that a plain editor shows.
        const bool can_show_editor = LineEditor::can_erase || !prompt_.empty();
        if (wants_editor && can_show_editor) show_editor();
        return is_written;
    }

    // Follows the cursor over text that has been written.
    void advance(std::string_view text, int columns) {
        if (const std::size_t end = text.rfind('\n'); end != std::string_view::npos) {
            text.remove_prefix(end + 1);
            column_ = 0;
        }
        while (!text.empty()) {
            const int next = column_after(pop_char(text), column_);
            const bool wraps = next > columns;
            column_ = wraps ? next - column_ : next;
        }
    }

    void open_footer(Footer kind) {
        erase_footer();
        if (column_ > 0 || pipe_in_line_) write_all(terminal_, "\n");
        if (column_ == 0) pipe_in_line_ = false;
        footer_ = kind;
        footer_columns_ = terminal_size(terminal_).columns;
    }

    void show_editor() {
        if (footer_ == Footer::editor || is_in_background(terminal_)) return;
        open_footer(Footer::editor);
        editor_->show(prompt_.empty() ? "> " : prompt_);
    }

    // Puts the cursor back to where the output left off.
    void erase_footer() {
        const Footer kind = std::exchange(footer_, Footer::none);
        if (kind == Footer::none) return;
        if (kind == Footer::editor) {
            editor_->hide();
        } else {
            write_all(terminal_, status_eraser_);
        }
        const bool is_erased = kind == Footer::status || LineEditor::can_erase;
        const bool was_resized = footer_columns_ != terminal_size(terminal_).columns;
        const bool is_row_full = column_ >= footer_columns_;
        const bool can_go_back = escapes_ && is_erased && !was_resized && !is_row_full;
        if (!can_go_back) column_ = 0;
        if (column_ > 0) write_all(terminal_, "\x1B[A\x1B[" + std::to_string(column_) + "C");
    }

    void draw_status(int tick) {
        // Old and new rows go in one write, so that they do not flicker.
        const std::string old_eraser = footer_ == Footer::status ? status_eraser_ : "";
        if (footer_ != Footer::status) open_footer(Footer::status);
        const Strings rows = status_.rows(terminal_size(terminal_), tick);
        status_eraser_ = "\r\x1B[K";
        for (std::size_t i = 1; i < rows.size(); ++i) status_eraser_ += "\x1B[A\x1B[K";
        write_all(terminal_, old_eraser + joined(rows, "\n"));
    }

    bool is_time_for_status() const {
        if (status_.activity.empty() || !is_status_possible()) return false;
        if (footer_ == Footer::editor || pipe_in_line_ || is_in_background(terminal_)) return false;
        // In the middle of a line, more text is likely to follow.
        const int quiet_ticks = column_ > 0 ? 10 : 1;
        return Clock::now() - last_output_ >= quiet_ticks * tick_period;
    }

    [[noreturn]] void keep_ticking() {
        std::unique_lock<std::mutex> lock(mutex_);
        for (int tick = 0;; tick = (tick + 1) % 4) {
            status_changed_.wait(lock, [&] { return !status_.activity.empty(); });
            status_changed_.wait_for(lock, tick_period, [] { return false; });
            if (is_time_for_status()) draw_status(tick);
        }
    }

    static constexpr std::chrono::milliseconds tick_period{100};
    const bool is_terminal_[3] = {false, is_terminal(1), is_terminal(2)};
    const bool escapes_ = understands_escapes();

    std::mutex mutex_;
    int terminal_ = 2;  // the stream for the footer
    std::vector<Piece> held_;
    int column_ = 0;             // where the output ends
    bool pipe_in_line_ = false;  // what has gone into a pipe ends in the middle of a line
    Clock::time_point last_output_;

    Footer footer_ = Footer::none;
    int footer_columns_ = 0;
    std::shared_ptr<Keyboard> keyboard_;
    std::optional<LineEditor> editor_;
    std::string prompt_;

    Status status_;
    std::string status_eraser_;  // takes the rows that are drawn off the screen
    std::condition_variable status_changed_;
    bool has_ticker_ = false;
};

// It is never destroyed, as threads use it up to the exit.
inline Screen& screen() {
    static auto* const one = new Screen;
    return *one;
}

inline void note(const std::string& line, Colour colour = Colour::none) {
    screen().print(Stream::err, line + '\n', colour);
}

inline void warn(const std::string& message) { note("Warning: " + message, Colour::yellow); }

inline void print_or_fail(const std::string& text) {
    if (!screen().print(Stream::out, text)) fail("Cannot write to standard output");
}
