// All output. On a terminal it goes above a footer, which is the line being typed or else the status.
#pragma once

#include <condition_variable>
#include <mutex>
#include <thread>

#include "../text/text.hpp"

enum class Stream { out = 1, err = 2, keyboard };
// The values are the terminal's codes.
enum class Colour { none = 0, bold = 1, dim = 2, red = 31, green = 32, yellow = 33, cyan = 36 };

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
        if (footer_ == Footer::status || Editor::can_erase) erase_footer();
        pipe_in_line_ = safe.back() != '\n';
        lock.unlock();
        return write_all(static_cast<int>(stream), safe);
    }

    // False if the status could erase typed text, or the terminal could not erase the status.
    bool can_show_status() {
        const std::lock_guard<std::mutex> lock(mutex_);
        return escapes_ && (Editor::can_erase || !editor_);
    }

    // While no output comes, a spinner says what is going on, below the rows of `output`. "" for nothing.
    void set_status(const std::string& activity, std::string detail = "", std::string output = "") {
        const std::lock_guard<std::mutex> lock(mutex_);
        detail_ = std::move(detail);
        output_ = std::move(output);
        if (std::exchange(activity_, activity) == activity) return;
        activity_began_ = Clock::now();
        if (activity.empty() && footer_ == Footer::status) erase_footer();
        if (!std::exchange(has_ticker_, true)) std::thread([this] { keep_ticking(); }).detach();
        status_changed_.notify_one();
    }

    void open_editor(const std::shared_ptr<Keyboard>& keyboard, const std::string& half_line = "") {
        const std::lock_guard<std::mutex> lock(mutex_);
        erase_footer();
        editor_.emplace(keyboard_ = keyboard, half_line);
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
        if (std::exchange(prompt_, prompt) != prompt) erase_footer();
        refresh();
    }

    bool is_typing() {
        const std::lock_guard<std::mutex> lock(mutex_);
        return editor_ && (!editor_->text().empty() || keyboard_->holds_text());
    }

    // As Editor::read().
    std::vector<std::optional<std::string>> read_keys(bool all) {
        const std::lock_guard<std::mutex> lock(mutex_);
        if (!editor_) return {std::nullopt};
        if (Editor::can_erase) {
            if (!keyboard_->wait(0)) return {};
            show_editor();
        }
        std::vector<std::optional<std::string>> lines = editor_->read(all);
        if (lines.empty()) return lines;
        if (!Editor::can_erase && !lines.back() && footer_ == Footer::editor) editor_->hide();
        footer_ = Editor::can_erase ? Footer::editor : Footer::none;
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

    std::string painted(const std::string& text, Colour colour) const {
        if (!has_colour_ || colour == Colour::none) return text;
        const std::size_t end = text.size() - (text.back() == '\n' ? 1 : 0);
        return "\x1B[" + std::to_string(static_cast<int>(colour)) + "m" + text.substr(0, end) + "\x1B[m" +
               text.substr(end);
    }

    // Writes the output that is held, and then the editor if it is wanted.
    bool refresh() {
        const std::string_view typed = editor_ ? editor_->text() : "";
        const TerminalSize size = terminal_size(terminal_);
        const auto rows =
            std::count(typed.begin(), typed.end(), '\n') + static_cast<long>(typed.size()) / size.columns;
        // What has scrolled off the screen cannot be erased, so output waits until a long paste is sent.
        const bool asks = !held_.empty() && held_.back().stream == Stream::keyboard;
        if (footer_ == Footer::editor && rows + 2 > size.rows && !asks) return true;
        const bool wants_editor = editor_ && !(prompt_.empty() && typed.empty());
        if (!held_.empty() || (footer_ == Footer::editor && !wants_editor)) erase_footer();
        bool written = true;
        for (const Piece& piece : std::exchange(held_, {})) {
            const int stream = piece.stream == Stream::keyboard ? terminal_ : static_cast<int>(piece.stream);
            written = write_all(stream, painted(piece.text, piece.colour)) && written;
            advance(piece.text, size.columns);
        }
        if (wants_editor && (Editor::can_erase || !prompt_.empty())) show_editor();
        return written;
    }

    void advance(std::string_view text, int columns) {
        if (const std::size_t end = text.rfind('\n'); end != std::string_view::npos) {
            text.remove_prefix(end + 1);
            column_ = 0;
        }
        while (!text.empty()) {
            const int next = pop_char(text, column_);
            column_ = next <= columns ? next : next - column_;
        }
    }

    void open_footer(Footer kind) {
        erase_footer();
        if (column_ > 0 || std::exchange(pipe_in_line_, false)) write_all(terminal_, "\n");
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
        kind == Footer::editor ? editor_->hide() : void(write_all(terminal_, status_eraser_));
        const bool can_go_back = escapes_ && (kind == Footer::status || Editor::can_erase) &&
                                 column_ < footer_columns_ &&
                                 footer_columns_ == terminal_size(terminal_).columns;
        if (!can_go_back) column_ = 0;
        if (column_ > 0) write_all(terminal_, "\x1B[A\x1B[" + std::to_string(column_) + "C");
    }

    void draw_status(int tick) {
        const TerminalSize size = terminal_size(terminal_);
        std::vector<std::string> rows = lines_of(output_);
        const auto room = static_cast<std::size_t>(std::clamp(size.rows - 4, 0, 8));
        rows.erase(rows.begin(), rows.end() - static_cast<std::ptrdiff_t>(std::min(rows.size(), room)));
        const auto seconds = std::chrono::duration_cast<std::chrono::seconds>(Clock::now() - activity_began_);
        rows.push_back(std::string{"|/-\\"[tick % 4], ' '} + activity_ + detail_ +
                       (seconds.count() > 0 ? ", " + std::to_string(seconds.count()) + " s" : ""));
        // Old and new rows go in one write, so that they do not flicker.
        std::string text = footer_ == Footer::status ? status_eraser_ : "";
        if (footer_ != Footer::status) open_footer(Footer::status);
        status_eraser_ = "\r\x1B[K";
        for (std::size_t i = 0; i < rows.size(); ++i) {
            const std::string row =
                fitted(printable(rows[i]), size.columns - 1) + (i + 1 < rows.size() ? "\n" : "");
            if (!row.empty()) text += painted(row, Colour::dim);
            if (i > 0) status_eraser_ += "\x1B[A\x1B[K";
        }
        write_all(terminal_, text);
    }

    [[noreturn]] void keep_ticking() {
        constexpr std::chrono::milliseconds period(100);
        std::unique_lock<std::mutex> lock(mutex_);
        for (int tick = 0;; tick = (tick + 1) % 4) {
            status_changed_.wait(lock, [&] { return !activity_.empty(); });
            status_changed_.wait_for(lock, period, [] { return false; });
            const bool is_quiet =
                Clock::now() - last_output_ >= (column_ > 0 ? 10 : 1) * period && !pipe_in_line_;
            const bool is_free = footer_ != Footer::editor && escapes_ && (Editor::can_erase || !editor_);
            if (is_quiet && is_free && !activity_.empty() && !is_in_background(terminal_)) draw_status(tick);
        }
    }

    static bool wants_colour() {
        const char* no_colour = std::getenv("NO_COLOR");
        return !no_colour || *no_colour == '\0';
    }

    const bool is_terminal_[3] = {false, is_terminal(1), is_terminal(2)};
    const bool escapes_ = understands_escapes();
    const bool has_colour_ = escapes_ && wants_colour();

    std::mutex mutex_;
    int terminal_ = 2;  // the stream for the footer
    std::vector<Piece> held_;
    int column_ = 0;  // where the output ends
    bool pipe_in_line_ = false;
    Clock::time_point last_output_;

    Footer footer_ = Footer::none;
    int footer_columns_ = 0;
    std::shared_ptr<Keyboard> keyboard_;
    std::optional<Editor> editor_;
    std::string prompt_;

    std::string activity_, detail_, output_, status_eraser_;
    Clock::time_point activity_began_;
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

[[noreturn]] inline void quit(int status, const std::string& message) {
    screen().close_editor();
    note("mini-agent: " + message);
    std::exit(status);
}

inline void print_or_quit(const std::string& text) {
    if (!screen().print(Stream::out, text)) quit(1, "Cannot write to standard output");
}
