#include "tools/builtin/capture.hpp"

#include "core/text.hpp"
#include "os/environment.hpp"
#include "os/random.hpp"
#include "tools/builtin/shared.hpp"

namespace mini_agent::detail {

// More than can be shown, because cleaning shrinks it.
static constexpr std::size_t kept_tail = 4 * max_output_bytes;
static constexpr std::uint64_t max_spill = std::uint64_t{64} << 20;

// The length of the escape sequence that `text` starts with (ECMA-48), or npos if it has not ended yet.
static std::size_t escape_length(std::string_view text) {
    if (text.size() < 2) return std::string_view::npos;
    if (contains("]PX^_", text.substr(1, 1))) {
        // A string ends with BEL or with ESC \, which is a sequence itself. A stray one takes at most its
        // line.
        const std::size_t end = text.find_first_of("\a\x1B\n", 2);
        return end != std::string_view::npos && text[end] == '\a' ? end + 1 : end;
    }
    const bool control = text[1] == '[';
    std::size_t at = control ? 2 : 1;
    while (at < text.size() && text[at] >= 0x20 && text[at] < (control ? 0x40 : 0x30)) ++at;
    if (at == text.size()) return std::string_view::npos;
    return text[at] >= 0x30 && text[at] < 0x7F ? at + 1 : at;
}

std::string clean_output(std::string_view raw) {
    std::string text;
    while (!raw.empty()) {
        const std::size_t escape = std::min(raw.find('\x1B'), raw.size());
        text += raw.substr(0, escape);
        raw.remove_prefix(escape);
        raw.remove_prefix(std::min(escape_length(raw), raw.size()));
    }
    text.erase(std::remove(text.begin(), text.end(), '\0'), text.end());
    return mend_utf8(std::move(text));
}

SpillFiles::~SpillFiles() {
    if (owner_.is_other_process()) return;
    std::error_code ignored;
    for (const fs::path& path : paths_) fs::remove(path, ignored);
}

File SpillFiles::create() {
    const fs::path path = temporary_directory() / ("mini_agent-" + random_id() + ".log");
    File file(path, File::Mode::create_private);
    const std::lock_guard<std::mutex> lock(mutex_);
    if (owner_.take_over()) paths_.clear();
    paths_.push_back(path);
    return file;
}

void Capture::spill(std::string_view bytes) {
    if (saved_ == max_spill || !save_error_.empty()) return;
    bytes = bytes.substr(0, static_cast<std::size_t>(max_spill - saved_));
    const Result<> written = guarded([&] {
        if (!file_) file_ = files_.create();
        file_->write_at(saved_, bytes);
        saved_ += bytes.size();
    });
    if (!written) save_error_ = written.error().message;
}

void Capture::start_spill() {
    if (!std::exchange(truncated_, true)) spill(tail_);
}

void Capture::add(std::string_view bytes) {
    if (tail_.size() + bytes.size() > 4 * kept_tail) {
        start_spill();
        tail_.erase(0, tail_.size() - last_bytes(tail_, kept_tail).size());
    }
    if (truncated_) spill(bytes);
    tail_ += bytes;
    size_ += bytes.size();
    newlines_ += count_newlines(bytes);
}

std::string Capture::take_progress() {
    std::string_view fresh =
        last_bytes(tail_, static_cast<std::size_t>(std::min<std::uint64_t>(size_ - reported_, 8192)));
    // Hold back an escape sequence or a character whose end has not come.
    std::size_t whole = fresh.size();
    const std::size_t escape = fresh.rfind('\x1B');
    if (escape != std::string_view::npos && escape_length(fresh.substr(escape)) == std::string_view::npos)
        whole = escape;
    for (std::size_t back = 1; back <= std::min<std::size_t>(3, whole); ++back) {
        std::string_view rest = fresh.substr(whole - back, back);
        if (static_cast<unsigned char>(rest.front()) < 0xC2) continue;
        if (pop_char(rest) == not_a_char && rest.empty()) whole -= back;
        break;
    }
    reported_ = size_ - (fresh.size() - whole);
    return clean_output(fresh.substr(0, whole));
}

std::size_t Capture::finish() {
    clean_ = clean_output(tail_);
    return clean_.size();
}

std::string Capture::render(std::size_t budget) {
    const std::string_view all = clean_;
    std::size_t start = all.size();
    std::size_t lines = 0;
    while (start > 0 && lines < max_output_lines) {
        const std::size_t previous = start < 2 ? 0 : all.rfind('\n', start - 2) + 1;
        if (all.size() - previous > budget) break;
        start = previous;
        ++lines;
    }
    if (start == 0 && !truncated_) return clean_;
    start_spill();

    // Rather part of a line that is too long to be shown than next to nothing.
    const bool partial = start > 0 && lines < max_output_lines && all.size() - start < budget / 2;
    const std::string_view shown = partial ? last_bytes(all, budget) : all.substr(start);
    const std::uint64_t total = newlines_ + (ends_with(tail_, "\n") ? 0 : 1);
    std::string notice = "[truncated: showing last " + std::to_string(partial ? lines + 1 : lines) + " of " +
                         std::to_string(total) + " lines" + (partial ? ", the first of them in part" : "");
    if (!save_error_.empty()) {
        notice += "; the output could not be saved: " + save_error_;
    } else {
        notice += (saved_ == size_ ? "; the full output is in " : "; the first 64 MiB are in ") +
                  file_->path().string();
    }
    return notice + "]\n" + std::string(shown);
}

}  // namespace mini_agent::detail
