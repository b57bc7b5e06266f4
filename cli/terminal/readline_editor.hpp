// Line editing, history and pasting, by GNU readline. plain_editor.hpp describes the members.
#pragma once

// clang-format off
#include <cstdio>
#include <readline/history.h>
#include <readline/readline.h>
// clang-format on

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "../os/posix/keyboard.hpp"
#include "../os/posix/raw_mode.hpp"

// There is one at a time, as readline's state is global.
class ReadlineEditor {
public:
    static constexpr bool can_erase = true;

    ReadlineEditor(std::shared_ptr<Keyboard> keyboard, const std::string& half_line)
        : keyboard_(std::move(keyboard)),
          mode_(keyboard_->stream()),
          file_(::fdopen(::fcntl(keyboard_->stream(), F_DUPFD_CLOEXEC, 3), "w"), std::fclose) {
        use_utf8();
        rl_readline_name = "mini-agent";
        rl_instream = rl_outstream = file_ ? file_.get() : stderr;
        rl_catch_signals = rl_catch_sigwinch = rl_change_environment = 0;
        // Readline would leave raw mode after each line, and keys that come just then would be mangled.
        rl_prep_term_function = nullptr;
        rl_deprep_term_function = nullptr;
        rl_tty_set_echoing(1);
        rl_inhibit_completion = 1;
        rl_getc_function = [](FILE* /*file*/) {
            char byte = 0;
            return read_some(::fileno(rl_instream), &byte, 1) == 1 ? static_cast<unsigned char>(byte) : EOF;
        };
        rl_callback_handler_install("", on_line);
        for (const char* setting : {"input-meta", "output-meta"}) rl_variable_bind(setting, "on");
        for (const char* setting : {"convert-meta", "enable-active-region"}) rl_variable_bind(setting, "off");
        for (Keymap keys :
             {emacs_standard_keymap, emacs_meta_keymap, vi_insertion_keymap, vi_movement_keymap})
            rl_bind_key_in_map(RawMode::interrupt_key(), on_interrupt, keys);
        rl_insert_text(half_line.c_str());
    }
    ReadlineEditor(const ReadlineEditor&) = delete;
    ReadlineEditor& operator=(const ReadlineEditor&) = delete;
    ~ReadlineEditor() {
        rl_callback_handler_remove();
        rl_instream = rl_outstream = stderr;
    }

    static void show(const std::string& prompt) {
        use_utf8();
        rl_reset_screen_size();
        rl_set_prompt(prompt.c_str());
        rl_forced_update_display();
        std::fflush(rl_outstream);
    }

    static void hide() {
        rl_clear_visible_line();
        std::fflush(rl_outstream);
    }

    std::vector<std::optional<std::string>> read(bool all) {
        use_utf8();
        while (keyboard_->wait(0)) {
            const bool has_input_ended = !lines.empty() && !lines.back();
            const bool has_enough = all ? has_input_ended : !lines.empty();
            if (has_enough) break;
            rl_callback_read_char();
        }
        std::fflush(rl_outstream);
        return std::exchange(lines, {});
    }

    static std::string_view text() { return {rl_line_buffer, static_cast<std::size_t>(rl_end)}; }

private:
    static void on_line(char* line) {
        const std::unique_ptr<char, void (*)(void*)> owned(line, std::free);
        lines.push_back(line ? std::optional<std::string>(line) : std::nullopt);
        if (line && std::string_view(line).size() > 3) add_history(line);  // no y or yes
        if (!line) std::fputs("\n", rl_outstream);
        rl_set_prompt("");  // or it would be shown again at once
    }

    static int on_interrupt(int /*count*/, int /*key*/) {
        if (rl_end == 0) return ::kill(::getpid(), SIGINT);
        hide();
        rl_delete_text(0, rl_end);
        rl_point = 0;
        rl_on_new_line();
        return 0;
    }

    static inline std::vector<std::optional<std::string>> lines;
    std::shared_ptr<Keyboard> keyboard_;
    RawMode mode_;
    std::unique_ptr<FILE, int (*)(FILE*)> file_;
};
