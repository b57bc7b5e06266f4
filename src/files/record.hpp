// A record lists the changes of one run for one prompt, or those of one undo or redo. It has one writer,
// which only appends. docs/formats.md has the format.
#pragma once

#include "core/json.hpp"
#include "files/listing.hpp"

namespace mini_agent::detail {

// The folder that a change's name is relative to.
struct BaseFolder {
    std::string path{};
    std::string id{};  // "" unless it is on this machine
};

struct Change {
    BaseFolder base{};
    std::string name{};
    FileState before{};
    FileState after{};
    // If false, it was made through a workspace, which may hold the file elsewhere, as in an editor's buffer.
    bool is_on_disk = false;
    // False if the process was killed or aborted while it made the change, which may be half done or not
    // begun.
    bool is_finished = true;
    // It belongs to an interrupted undo or redo, so `after` is where the path has to go.
    bool is_restore = false;
    // It is no change: an undo or a redo has decided to leave the path as it is.
    bool is_kept = false;
    // What has the new name is older than the run, and no scan has copied it under its old one.
    bool is_moved_in = false;
    // If set, this stands for all that a call has changed whose end was not seen. It names the listing from
    // before that call.
    std::string unseen_since{};
    // Set for a change that 0.3.0 has saved in the session. It has no states until they are worked out.
    Json old_fact{};
};

static constexpr std::string_view record_header = "mini_agent record 1\n";

enum class WriteOutcome { done, failed, unknown };

class RecordWriter {
public:
    // The caller holds the journal's lock.
    explicit RecordWriter(Journal& journal) : journal_(journal), id_(random_id() + random_id()) {
        pending_ = record_header;
        save();
        sync_directory(journal.records());
        journal.growth += size_on_disk(0);
    }

    const std::string& id() const { return id_; }

    // These add lines, which save() then writes.

    void add(const Change& change) {
        if (change.base.path != base_) add_base(change.base);
        pending_ += concat(change.is_on_disk ? "change\t" : "write\t", state_to_field(change.before), "\t",
                           state_to_field(change.after), "\t", escape_field(change.name), "\n");
    }
    void add_kept(const BaseFolder& base, const std::string& name) {
        if (base.path != base_) add_base(base);
        pending_ += concat("kept\t", escape_field(name), "\n");
    }
    // A version that the next write may replace too. No undo goes back to it, but prune() leaves it.
    void add_spare(const FileState& state, const std::string& name) {
        pending_ += concat("spare\t", state_to_field(state), "\t", escape_field(name), "\n");
    }
    // The mode of the file that the last change has made, which was not known before.
    void add_mode(unsigned mode) { pending_ += concat("mode\t", mode_text(mode), "\n"); }
    // Says of the last change that it `is_moved_in`.
    void add_moved_in() { pending_ += "moved_in\n"; }
    // Ends the changes that were added since the last such line.
    void add_outcome(WriteOutcome outcome) {
        constexpr const char* lines[] = {"done\n", "failed\n", "unknown\n"};
        pending_ += lines[static_cast<int>(outcome)];
    }
    void add_scan_begin(const BaseFolder& base, const std::string& listing) {
        add_base(base);
        pending_ += concat("scan\t", listing, "\n");
    }
    void add_scan_end() { pending_ += "scanned\n"; }

    // Writes all of the lines or none, and syncs them.
    void save() {
        std::string lines = std::exchange(pending_, {});
        base_.clear();
        // The lines that failed may have had an outcome, and the next one is not that of the same changes.
        if (std::exchange(has_failed_, true)) lines.insert(0, "unknown\n");
        File file(journal_.records() / id_, File::Mode::update_private);
        if (file.size() < size_) {
            size_ = 0;  // the journal has been emptied
            lines.insert(0, concat(record_header, "lost\n"));
        }
        try {
            file.write_at(size_, lines);
            file.truncate(size_ + lines.size());  // an earlier failure may have left more
            file.sync();
        } catch (const Failure&) {
            (void)guarded([&] { file.truncate(size_); });
            throw;
        }
        has_failed_ = false;
        size_ += lines.size();
        journal_.growth += lines.size();
    }

private:
    void add_base(const BaseFolder& base) {
        base_ = base.path;
        pending_ += concat("folder\t", base.id, "\t", escape_field(base.path), "\n");
    }

    Journal& journal_;
    const std::string id_;
    std::string pending_;
    std::string base_;  // the folder that the pending lines have named last
    std::uint64_t size_ = 0;
    bool has_failed_ = false;
};

class RecordReader {
public:
    // The changes from the oldest on. Nothing if the record is gone or damaged.
    static std::optional<std::vector<Change>> read(const Journal& journal, const std::string& id) {
        if (id.empty() || !all_of(id, is_name_char)) return std::nullopt;
        return parse(read_if_there(journal.records() / id).value_or(""));
    }

    static std::optional<std::vector<Change>> parse(std::string_view text) {
        if (!starts_with(text, record_header)) return std::nullopt;
        std::vector<std::string_view> lines = split(text.substr(record_header.size()), "\n");
        lines.pop_back();  // nothing follows the last newline, or a line that a crash has torn
        RecordReader reader;
        for (const std::string_view line : lines) {
            if (!reader.take(split(line, "\t"))) return std::nullopt;
        }
        reader.end_unfinished();
        return std::move(reader.changes_);
    }

private:
    bool take(const std::vector<std::string_view>& fields) {
        const std::string_view word = fields[0];
        if (word == "folder" && fields.size() == 3) {
            base_ = {unescape_field(fields[2]), std::string(fields[1])};
        } else if (is_one_of(word, {"write", "change"}) && fields.size() == 4) {
            return take_change(fields);
        } else if (word == "kept" && fields.size() == 2) {
            changes_.emplace_back(Change{base_, unescape_field(fields[1])}).is_kept = true;
        } else if (word == "mode" && fields.size() == 2) {
            int mode = 0;
            if (!parse_int(fields[1], mode, 8)) return false;
            if (!open_.empty()) open_.back().after.mode = static_cast<unsigned>(mode);
        } else if (word == "moved_in") {
            if (!open_.empty()) open_.back().is_moved_in = true;
        } else if (word == "done") {
            changes_.insert(changes_.end(), open_.begin(), open_.end());
            open_.clear();
        } else if (word == "failed") {
            open_.clear();
        } else if (word == "unknown") {
            end_unfinished();
        } else if (word == "scan" && fields.size() == 2 && all_of(fields[1], is_name_char)) {
            end_unfinished();
            scan_ = changes_.size();
            changes_.emplace_back(Change{base_}).unseen_since = fields[1];
        } else if (word == "scanned" && scan_) {
            end_scan();
        } else if (word != "spare") {
            return false;
        }
        return true;
    }

    bool take_change(const std::vector<std::string_view>& fields) {
        const std::optional<FileState> before = state_from_field(fields[1]);
        const std::optional<FileState> after = state_from_field(fields[2]);
        if (!before || !after || fields[3].empty()) return false;
        open_.push_back({base_, unescape_field(fields[3]), *before, *after, fields[0] == "change"});
        return true;
    }

    void end_unfinished() {
        for (Change& change : std::exchange(open_, {})) {
            change.is_finished = false;
            changes_.push_back(std::move(change));
        }
    }

    // A tool that was scanned may also have called write. What the scan has found about that file includes
    // it.
    void end_scan() {
        const auto file_of = [](const Change& change) { return change.base.path + '\0' + change.name; };
        std::set<std::string> found;
        for (const Change& change : open_) found.insert(file_of(change));
        const std::size_t begin = *std::exchange(scan_, std::nullopt);
        for (std::size_t i = begin + 1; i < changes_.size(); ++i) {
            if (found.count(file_of(changes_[i])) == 0) open_.push_back(changes_[i]);
        }
        changes_.resize(begin);
        changes_.insert(changes_.end(), open_.begin(), open_.end());
        open_.clear();
    }

    BaseFolder base_;
    std::vector<Change> changes_;
    std::vector<Change> open_;         // those that no line has ended yet
    std::optional<std::size_t> scan_;  // the place in `changes_` of the scan that has not ended
};

}  // namespace mini_agent::detail
