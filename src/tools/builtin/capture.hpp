// A command's output, of any size, in bounded memory.
#pragma once

#include <optional>

#include "core/text.hpp"
#include "tools/builtin/spill_files.hpp"
#include "tools/builtin/tail.hpp"

namespace mini_agent::detail {

static constexpr std::size_t max_unsaved = 4 * max_output_bytes;
static constexpr std::size_t max_progress = 8192;

// One stream. It keeps the tail, and saves the start to a file once something would be lost.
class Capture {
public:
    Capture(SpillFiles& files, bool is_lasting) : files_(files), is_lasting_(is_lasting) {}

    void add(std::string_view bytes) {
        if (unsaved_.size() + bytes.size() > max_unsaved) start_spill();
        if (saving_) {
            spill(bytes);
        } else {
            unsaved_ += bytes;
        }
        // A plain flood is not copied.
        const bool is_plain = unfinished_.empty() && unfinished_bytes(bytes) == 0 &&
                              !contains(bytes, "\x1B") && bytes.find('\0') == npos;
        std::string cleaned;
        if (!is_plain) {
            unfinished_ += bytes;
            cleaned = take_plain_text(unfinished_);
        }
        const std::string_view text = is_plain ? bytes : cleaned;
        tail_.add(text);
        fresh_ += last_bytes(text, max_progress);
        fresh_.erase(0, fresh_.size() - last_bytes(fresh_, max_progress).size());
        size_ += bytes.size();
        newlines_ += count_newlines(bytes);
    }

    // What has come since the last call; of a flood, only the end.
    std::string take_progress() { return mend_utf8(std::exchange(fresh_, {})); }

    // Call this when the stream has ended. Returns the size of the clean tail.
    std::size_t finish() {
        tail_.end_line(starts_with(unfinished_, "\x1B") ? "" : unfinished_);
        tail_.text = mend_utf8(std::move(tail_.text));
        return tail_.text.size();
    }

    // The end of the output within `budget` bytes and the limit on lines, under a notice if that is not all.
    std::string render(std::size_t budget) {
        tail_.condense(tail_.text.size() > budget ? std::min(long_line, budget / 2) : SIZE_MAX);
        const std::string_view all = tail_.text;
        std::size_t start = all.size();
        std::size_t lines = 0;
        while (start > 0 && lines < max_output_lines) {
            const std::size_t previous = start < 2 ? 0 : all.rfind('\n', start - 2) + 1;
            if (all.size() - previous > budget) break;
            start = previous;
            ++lines;
        }
        truncated_ = start > 0 || tail_.dropped_lines || tail_.shortened_lines;
        if (!truncated_) return tail_.text;
        start_spill();

        const std::uint64_t total = newlines_ + (ends_with(all, "\n") ? 0 : 1);
        std::string notice = concat("[truncated: showing last ", lines, " of ", total, " lines",
                                    tail_.shortened_lines ? ", long ones in part" : "");
        if (!save_error_.empty()) {
            notice += "; the output could not be saved: " + save_error_;
        } else {
            notice += (saved_ == size_ ? "; the full output is in " : "; the first 64 MiB are in ") +
                      to_text(file_->path());
        }
        return concat(notice, "]\n", all.substr(start));
    }

    bool truncated() const { return truncated_; }

private:
    void start_spill() {
        if (!std::exchange(saving_, true)) spill(std::exchange(unsaved_, {}));
    }

    void spill(std::string_view bytes) {
        if (saved_ == max_spill || !save_error_.empty()) return;
        bytes = bytes.substr(0, static_cast<std::size_t>(max_spill - saved_));
        const Result<> written = guarded([&] {
            if (!file_) file_ = is_lasting_ ? create_lasting_spill_file() : files_.create();
            file_->write_at(saved_, bytes);
            saved_ += bytes.size();
        });
        if (!written) save_error_ = written.error().message;
    }

    SpillFiles& files_;
    const bool is_lasting_;  // its file outlives the process
    Tail tail_;
    std::string unfinished_;  // the start of an escape sequence or a character
    std::string unsaved_;     // all output, until it goes to file_
    std::string fresh_;       // for take_progress()
    std::uint64_t size_ = 0;
    std::uint64_t newlines_ = 0;
    bool truncated_ = false;
    bool saving_ = false;
    std::optional<File> file_;
    std::uint64_t saved_ = 0;
    std::string save_error_;
};

}  // namespace mini_agent::detail
