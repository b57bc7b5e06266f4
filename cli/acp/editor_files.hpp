// The workspace in an editor. The disk is the file, and the editor is asked only for unsaved text.
//
//   The editor's text                                  Reading and writing use
//   -------------------------------------------------  ------------------------------------------------
//   is the disk's, or is "" and there is no file       the disk
//   is one that the disk had earlier: the buffer lags  the disk
//   is anything else, so it is unsaved                 the editor; the journal keeps the disk's too
//   is unsaved, and the disk has changed under it      nothing: the user must save or reload
//   is refused, and the file exists                    nothing: the model gets the editor's reason
//
// The editor has only text in UTF-8, and only inside the project. It is not asked about any other file.
// It may know a file by the name of a link, so it is asked about each name that the model has used.
#pragma once

#include <set>

#include "editor.hpp"
#include "text_form.hpp"

namespace acp {

// Only the thread of the session's runs uses it.
class EditorFiles : public ma::Workspace {
public:
    // `cwd` is the editor's name for the project, which may lead through a link.
    EditorFiles(std::shared_ptr<ma::Workspace> disk, Editor& editor, std::filesystem::path cwd,
                ma::JournalOptions journal)
        : Workspace(std::move(disk)), editor_(editor), cwd_(std::move(cwd)), journal_(std::move(journal)) {}

    void begin_prompt() { prompt_began_ = std::filesystem::file_time_type::clock::now(); }

    std::string resolve(const std::string& given) override {
        std::string path = Workspace::resolve(given);
        const std::string name = to_text((to_path(folder()) / to_path(given)).lexically_normal());
        if (name != path && in_project(name)) files_[path].links.insert(name);
        return path;
    }

    ma::Result<std::uint64_t> read(const std::string& path, const Take& take,
                                   const ma::CancelToken& cancel) override {
        const ma::Result<std::optional<std::string>> unsaved = unsaved_text(path, cancel);
        if (!unsaved) return unsaved.error();
        if (!*unsaved) return Workspace::read(path, take, cancel);
        take(**unsaved);
        return (*unsaved)->size();
    }

    // The tools read a file just before they write it.
    bool is_unsaved(const std::string& path) override { return files_[path].unsaved.has_value(); }

    ma::Result<> write(const std::string& path, std::string_view bytes,
                       const ma::CancelToken& cancel) override {
        KnownFile& file = files_[path];
        if (!file.unsaved) return write_to_disk(path, bytes, cancel);
        editor_.inform(editors_name(path) + " has unsaved text, to which the change is made. " +
                       "The journal keeps what was on the disk.");
        if (editor_.offers.writes_files && is_text(std::string(bytes)))
            return write_to_editor(path, bytes, cancel);
        // The new text has taken in the buffer, which lags from now on.
        ma::Result<> written = write_to_disk(path, bytes, cancel);
        if (written) file.disk_versions.insert(gist_of(file.unsaved->text));
        return written;
    }

    std::string editors_name(const std::string& path) {
        const std::optional<std::filesystem::path> inside = in_project(path);
        return inside ? to_text(cwd_ / *inside) : path;
    }

private:
    struct Buffer {
        std::string name;  // the file's, or that of a link to it
        std::string text;
    };

    struct Versions {
        Gist buffer;
        Gist disk;
    };

    struct KnownFile {
        std::set<std::string> links;
        std::set<Gist> disk_versions;   // that we have seen or made
        std::optional<Buffer> unsaved;  // as the last read has found it
        // When the buffer was last known to be unsaved, or was last written.
        std::optional<Versions> known;
        // A version on the disk that the unsaved text does not come from.
        std::optional<Gist> in_conflict;
    };

    struct DiskText {
        bool exists = false;
        std::string bytes;
    };

    std::optional<std::filesystem::path> in_project(const std::string& path) {
        std::filesystem::path below = to_path(path).lexically_relative(to_path(folder()));
        if (below.empty() || *below.begin() == "..") return std::nullopt;
        return below;
    }

    // Nothing if the file is no text, is too large or cannot be read. One that is missing may still be a
    // buffer.
    std::optional<DiskText> text_on_disk(const std::string& path, const ma::CancelToken& cancel) {
        constexpr std::size_t largest = std::size_t{8} << 20;
        DiskText disk;
        const auto take = [&](std::string_view piece) { return disk.bytes.append(piece).size() <= largest; };
        const ma::Result<std::uint64_t> size = Workspace::read(path, take, cancel);
        if (!size && size.error().kind == ma::ErrorKind::not_found) return disk;
        if (!size || *size > largest || !is_text(disk.bytes)) return std::nullopt;
        disk.exists = true;
        return disk;
    }

    // Those in the project.
    Strings names_of(const std::string& path) {
        Strings names;
        for (const std::string& link : files_[path].links) {
            if (Workspace::resolve(link) == path) names.push_back(link);
        }
        if (in_project(path)) names.push_back(path);
        return names;
    }

    // The table at the top. Nothing stands for the disk.
    ma::Result<std::optional<std::string>> unsaved_text(const std::string& path,
                                                        const ma::CancelToken& cancel) {
        const std::optional<std::string> use_disk;
        KnownFile& file = files_[path];
        file.unsaved.reset();
        const Strings names = names_of(path);
        if (!editor_.offers.reads_files || names.empty()) return use_disk;
        const std::optional<DiskText> disk = text_on_disk(path, cancel);
        if (!disk) return use_disk;
        const Gist on_disk = gist_of(disk->bytes);
        file.disk_versions.insert(on_disk);

        const ma::Result<std::vector<Buffer>> buffers = ask_for_buffers(names, disk->exists, cancel);
        if (!buffers) return buffers.error();
        // A write through the editor would not be held by the sandbox.
        if (!in_project(path)) return use_disk;

        for (const Buffer& buffer : *buffers) {
            const ma::Result<bool> has_unsaved_text = judge(path, {gist_of(buffer.text), on_disk}, cancel);
            if (!has_unsaved_text) return has_unsaved_text.error();
            if (!*has_unsaved_text) continue;
            file.unsaved = buffer;
            return std::optional(in_form_of(disk->bytes, buffer.text));
        }
        return use_disk;
    }

    // Whether the buffer is unsaved. It fails if the disk has changed under that text, and notes what it
    // finds.
    ma::Result<bool> judge(const std::string& path, Versions now, const ma::CancelToken& cancel) {
        KnownFile& file = files_[path];
        if (now.buffer == now.disk) {
            file.in_conflict.reset();
            return false;
        }
        const bool is_same_buffer = file.known && file.known->buffer == now.buffer;
        const bool is_same_disk = file.known && file.known->disk == now.disk;
        if (is_same_buffer && is_same_disk) return true;

        const ma::Result<bool> lags = has_been_on_disk(path, now.buffer, cancel);
        if (!lags) return lags.error();
        if (*lags) return false;

        // The protocol does not say which version a buffer comes from. But it does not come from one that has
        // reached the disk while the buffer stayed the same, and hardly from one of this very prompt.
        const bool is_still_in_conflict = file.in_conflict == now.disk;
        const bool has_disk_changed_under_it =
            !is_same_disk && (is_same_buffer || has_changed_in_prompt(path));
        if (is_still_in_conflict || has_disk_changed_under_it) return conflict(path, now.disk);
        file.known = now;
        return true;
    }

    bool has_changed_in_prompt(const std::string& path) const {
        std::error_code is_missing;
        const auto changed = std::filesystem::last_write_time(to_path(path), is_missing);
        return !is_missing && changed > prompt_began_;
    }

    ma::Error conflict(const std::string& path, Gist on_disk) {
        files_[path].in_conflict = on_disk;
        return {ma::ErrorKind::conflict,
                "It has unsaved text in the editor, and has also changed on the disk. "
                "Ask the user to save it or to reload it."};
    }

    // Editors have no common code for a missing file, so an error is a refusal only if the file exists.
    ma::Result<std::vector<Buffer>> ask_for_buffers(const Strings& names, bool file_exists,
                                                    const ma::CancelToken& cancel) {
        std::vector<Buffer> buffers;
        for (const std::string& name : names) {
            ma::Result<std::string> text = ask_for_buffer(name, cancel);
            if (text) {
                buffers.push_back({name, std::move(*text)});
            } else if (file_exists || cancel.cancelled()) {
                return text.error();
            }
        }
        return buffers;
    }

    ma::Result<std::string> ask_for_buffer(const std::string& path, const ma::CancelToken& cancel) {
        const ma::Result<Json> answer =
            editor_.ask("fs/read_text_file", {{"path", editors_name(path)}}, cancel);
        if (!answer) return answer.error();
        if (!field(*answer, "content").is_string())
            return ma::Error{ma::ErrorKind::file, "The editor has given no text for " + path};
        return string_field(*answer, "content");
    }

    // The journal knows what commands have replaced, even in a file that the model has never read.
    ma::Result<bool> has_been_on_disk(const std::string& path, Gist version, const ma::CancelToken& cancel) {
        std::set<Gist>& known = files_[path].disk_versions;
        if (known.count(version) != 0) return true;
        const auto take = [&](std::string_view bytes) {
            known.insert(gist_of(bytes));
            return known.count(version) == 0;
        };
        const ma::Result<> searched = ma::read_earlier_versions(path, take, journal_, cancel);
        if (!searched) return searched.error();
        return known.count(version) != 0;
    }

    ma::Result<> write_to_disk(const std::string& path, std::string_view bytes,
                               const ma::CancelToken& cancel) {
        ma::Result<> written = Workspace::write(path, bytes, cancel);
        if (written) files_[path].disk_versions.insert(gist_of(bytes));
        return written;
    }

    ma::Result<> write_to_editor(const std::string& path, std::string_view bytes,
                                 const ma::CancelToken& cancel) {
        KnownFile& file = files_[path];
        std::error_code ignored;  // the editor then says what is wrong
        std::filesystem::create_directories(to_path(path).parent_path(), ignored);
        const Json request = {{"path", editors_name(file.unsaved->name)},
                              {"content", in_form_of_buffer(file.unsaved->text, bytes)}};
        const ma::Result<Json> answer = editor_.ask("fs/write_text_file", request, cancel);

        // Whatever it has answered, the disk tells whether it has saved.
        const DiskText disk = text_on_disk(path, {}).value_or(DiskText());
        const Versions now{gist_of(bytes), gist_of(disk.bytes)};
        const bool has_editor_saved = disk.exists && now.buffer == now.disk;
        if (!answer && !has_editor_saved) {
            if (answer.error().kind != ma::ErrorKind::aborted) return answer.error();
            return ma::Error{ma::ErrorKind::aborted,
                             "Aborted by user, but the editor may have written the file"};
        }
        file.disk_versions.insert(now.disk);
        file.known = now;
        if (!has_editor_saved || disk.bytes == bytes) return {};
        // It has saved other line endings or more newlines than were approved. The wrapped workspace would
        // take the editor's write for a stranger's, and refuse.
        return ma::local_workspace()->write(path, bytes, {});
    }

    Editor& editor_;
    const std::filesystem::path cwd_;
    const ma::JournalOptions journal_;
    std::filesystem::file_time_type prompt_began_;
    std::map<std::string, KnownFile> files_;
};

}  // namespace acp
