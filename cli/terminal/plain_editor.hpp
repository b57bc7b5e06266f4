// Lines as the terminal itself edits them.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "../os/os.hpp"

class PlainEditor {
public:
    // Whether hide() takes the prompt and the typed text off the screen. If not, it ends their row.
    static constexpr bool can_erase = false;

    PlainEditor(std::shared_ptr<Keyboard> keyboard, std::string half_line)
        : keyboard_(std::move(keyboard)), text_(std::move(half_line)) {}

    // The cursor is at the start of a row before show(), and after hide() or a finished line.
    void show(const std::string& prompt) { write_all(keyboard_->stream(), prompt + text_); }
    void hide() { write_all(keyboard_->stream(), "\n"); }

    // Takes the keys that wait, and returns the lines that they finish. Nothing stands for the end of input.
    // With `all` it leaves no key untaken.
    std::vector<std::optional<std::string>> read(bool all) {
        if (all) {
            text_ += keyboard_->typed_ahead();
        } else if (keyboard_->wait(0)) {
            const std::string typed = keyboard_->read();
            if (typed.empty()) return {std::nullopt};
            text_ += typed;
        }
        std::vector<std::optional<std::string>> lines;
        for (std::size_t end = text_.find('\n'); end != std::string::npos; end = text_.find('\n')) {
            std::string line = text_.substr(0, end);
            text_.erase(0, end + 1);
            if (!line.empty() && line.back() == '\r') line.pop_back();
            lines.emplace_back(std::move(line));
        }
        return lines;
    }

    // The unfinished line, as far as it is known.
    std::string_view text() const { return text_; }

private:
    std::shared_ptr<Keyboard> keyboard_;
    std::string text_;
};
