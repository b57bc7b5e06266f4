// A session in an append-only JSONL file.
#pragma once

#include "core/failure.hpp"
#include "core/text.hpp"
#include "os/file.hpp"
#include "session/format.hpp"
#include "session/store.hpp"

namespace mini_agent::detail {

// How a session file ends.
struct FileEnd {
    std::uint64_t offset = 0;    // where the next line goes
    bool torn = false;           // part of a line follows, as a crash leaves it
    bool needs_newline = false;  // the last line is whole, but has no newline
};

// Passes on the lines of the bytes that `read` gives until it gives none. A torn last line is left out.
inline FileEnd split_lines(const std::function<std::string()>& read,
                           const std::function<void(std::string_view)>& take) {
    FileEnd end;
    bool has_text = false;
    std::string line;  // the start of one whose end is in a later chunk
    const auto pass_on = [&](std::string_view whole, std::size_t newline_size) {
        end.offset += whole.size() + newline_size;
        has_text = has_text || !trim(whole).empty();
        take(whole);
        line.clear();
    };
    for (std::string chunk = read(); !chunk.empty(); chunk = read()) {
        std::string_view rest = chunk;
        for (std::size_t at = rest.find('\n'); at != npos; at = rest.find('\n')) {
            const std::string_view piece = rest.substr(0, at);
            pass_on(line.empty() ? piece : line.append(piece), 1);
            rest.remove_prefix(at + 1);
        }
        line += rest;
    }
    // NULs alone pass for a torn line only after an entry: a file of zeros is somebody else's.
    const bool may_be_ours = has_text || contains(line, "{");
    end.torn = may_be_ours && !trim(line).empty() && is_torn_entry(line);
    end.needs_newline = !end.torn && !line.empty();
    if (end.needs_newline) pass_on(line, 0);
    return end;
}

class FileStore final : public SessionStore {
public:
    enum class Use { read, write };

    // For writing, it makes the file and its folder if they are missing, and fails if another writer has it.
    FileStore(const fs::path& path, Use use) : file_(open_session_file(path, use)) {
        if (use == Use::read) return;
        lock_.emplace(file_);
        if (file_.size() == 0) sync_directory(path.parent_path());
    }

    Result<> load(const std::function<void(std::string_view line)>& take) override {
        return guarded([&] {
            const auto read = [&] {
                std::string chunk = file_.read(chunk_size);
                size_ += chunk.size();
                return chunk;
            };
            end_ = split_lines(read, [&](std::string_view text) {
                note_line(text);
                take(text);
            });
            if (!end_.torn) return;
            warning_ = concat(to_text(file_.path()), ": line ", starts_.size(),
                              " was cut short while it was written, and is dropped");
        });
    }

    Result<> append(const Strings& lines) override {
        std::string bytes = end_.needs_newline ? "\n" : "";
        for (const std::string& line : lines) bytes.append(line).append("\n");
        Result<> written = guarded([&] {
            if (end_.torn) file_.truncate(end_.offset);
            file_.write_at(end_.offset, bytes);
        });
        if (written) {
            end_ = {end_.offset + bytes.size()};
            for (const std::string& text : lines) note_line(text);
        } else {
            end_.torn = !guarded([&] { file_.truncate(end_.offset); });
        }
        size_ = end_.torn ? file_.size() : end_.offset;
        return written;
    }

    Result<> sync() override {
        return guarded([&] { file_.sync(); });
    }

    bool can_seek() const override { return true; }
    Result<std::string> line(std::uint64_t number) override {
        return guarded([&] {
            file_.position = starts_.at(number);
            const std::uint64_t newline = starts_.at(number + 1) - 1;
            return file_.read(static_cast<std::size_t>(newline - file_.position));
        });
    }

    void unlock() { lock_.reset(); }
    // Set by load(), if the last line was torn.
    const std::optional<std::string>& warning() const { return warning_; }
    fs::path place() const { return path_of(file_.handle()); }
    // Whether this process holds the lock, and the file is still at `path` and as long as we have left it.
    bool is_intact(const fs::path& path) const {
        return lock_ && lock_->is_ours() && file_.is_at(path, size_);
    }

private:
    static File open_session_file(const fs::path& path, Use use) {
        if (use == Use::read) return File(path);
        const fs::path folder = path.parent_path();
        if (make_directories(folder)) {
            // Keeps conversations out of commits, and out of the reach of git clean and git stash.
            (void)guarded([&] {
                File(folder / ".gitignore", File::Mode::create).write_at(0, "*.jsonl\n.gitignore\n");
            });
        }
        return File(path, File::Mode::update_private);
    }

    void note_line(std::string_view text) { starts_.push_back(starts_.back() + text.size() + 1); }

    File file_;
    std::vector<std::uint64_t> starts_ = {0};  // of each line, and of the next
    std::optional<FileLock> lock_;
    FileEnd end_;
    std::uint64_t size_ = 0;
    std::optional<std::string> warning_;
};

}  // namespace mini_agent::detail
