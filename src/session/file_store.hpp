// A session in an append-only JSONL file.
#pragma once

#include "os/file.hpp"
#include "session/store.hpp"

namespace mini_agent::detail {

// How a session file ends.
struct FileEnd {
    std::uint64_t offset = 0;    // where the next line goes
    std::uint64_t lines = 0;     // before that
    bool torn = false;           // part of a line follows, as a crash leaves it
    bool needs_newline = false;  // the last line is whole, but has no newline
};

// Passes on the lines of the bytes that `read` gives until it gives none. A torn last line is left out.
FileEnd split_lines(const std::function<std::string()>& read,
                    const std::function<void(std::string_view)>& take);

class FileStore final : public SessionStore {
public:
    enum class Use { read, write };

    // For writing, it makes the file and its folder if they are missing, and fails if another writer has it.
    FileStore(const fs::path& path, Use use);

    Result<> load(const std::function<void(std::string_view line)>& take) override;
    Result<> append(const std::vector<std::string>& lines) override;
    Result<> sync() override;

    // Set by load(), if the last line was torn.
    const std::optional<std::string>& warning() const { return warning_; }
    // Whether this process holds the lock, and the file is still at `path` and as long as we have left it.
    bool is_intact(const fs::path& path) const {
        return lock_->is_ours() && file_.is_at(path) && file_.size() == size_;
    }

private:
    File file_;
    std::optional<FileLock> lock_;
    FileEnd end_;
    std::uint64_t size_ = 0;
    std::optional<std::string> warning_;
};

}  // namespace mini_agent::detail
