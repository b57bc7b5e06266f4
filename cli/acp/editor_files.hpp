// The workspace in an editor. The disk is the file, and the editor is asked only for unsaved text.
//
//   The editor's text                                  Reading and writing use
//   -------------------------------------------------  ------------------------------------------------
//   is the disk's, or is "" and there is no file       the disk
//   is one that the disk had earlier: the buffer lags  the disk
//   is anything else, so it is unsaved                 the editor; the journal keeps the disk's too
//   is refused, and the file exists                    nothing: the model gets the editor's reason
//
// The editor has only text in UTF-8, and only inside the project. It is not asked about any other file.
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

    ma::Result<std::uint64_t> read(const std::string& path, const Take& take,
                                   const ma::CancelToken& cancel) override {
        const ma::Result<std::optional<std::string>> unsaved = unsaved_text(path, cancel);
        if (!unsaved) return unsaved.error();
        if (!*unsaved) return Workspace::read(path, take, cancel);
        take(**unsaved);
        return (*unsaved)->size();
    }

    // The tools read a file just before they write it.
    bool is_unsaved(const std::string& path) override { return files_[path].unsaved_buffer.has_value(); }

    ma::Result<> write(const std::string& path, std::string_view bytes,
                       const ma::CancelToken& cancel) override {
        KnownFile& file = files_[path];
        if (!file.unsaved_buffer) return write_to_disk(path, bytes, cancel);
        if (editor_.offers.writes_files && is_text(std::string(bytes)))
            return write_to_editor(path, bytes, cancel);
        // The new text has taken in the buffer, which lags from now on.
        ma::Result<> written = write_to_disk(path, bytes, cancel);
        if (written) file.disk_versions.insert(gist_of(*file.unsaved_buffer));
        return written;
    }

    std::string editors_name(const std::string& path) {
        const std::optional<std::filesystem::path> inside = in_project(path);
        return inside ? to_text(cwd_ / *inside) : path;
    }

private:
    struct KnownFile {
        std::set<Gist> disk_versions;               // that we have seen or made
        std::optional<std::string> unsaved_buffer;  // as the last read has found it
        // A buffer that is known to be unsaved while the disk has the second version.
        std::optional<std::pair<Gist, Gist>> unsaved_over;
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

    // The table at the top. Nothing stands for the disk.
    ma::Result<std::optional<std::string>> unsaved_text(const std::string& path,
                                                        const ma::CancelToken& cancel) {
        const std::optional<std::string> use_disk;
        if (!editor_.offers.reads_files || !in_project(path)) return use_disk;
        KnownFile& file = files_[path];
        file.unsaved_buffer.reset();
        const std::optional<DiskText> disk = text_on_disk(path, cancel);
        if (!disk) return use_disk;
        const Gist on_disk = gist_of(disk->bytes);
        file.disk_versions.insert(on_disk);

        const ma::Result<std::string> buffer = ask_for_buffer(path, cancel);
        if (!buffer && !disk->exists && !cancel.cancelled()) return use_disk;
        if (!buffer) return buffer.error();
        const std::pair<Gist, Gist> versions(gist_of(*buffer), on_disk);
        if (file.unsaved_over != versions) {
            const ma::Result<bool> is_saved = has_been_on_disk(path, versions.first, cancel);
            if (!is_saved) return is_saved.error();
            if (*is_saved) return use_disk;
        }
        file.unsaved_over = versions;
        file.unsaved_buffer = *buffer;
        return std::optional(in_form_of(disk->bytes, *buffer));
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
        const std::string content = in_form_of_buffer(*file.unsaved_buffer, bytes);
        const ma::Result<Json> answer =
            editor_.ask("fs/write_text_file", {{"path", editors_name(path)}, {"content", content}}, cancel);
        if (!answer && answer.error().kind == ma::ErrorKind::aborted)
            return ma::Error{ma::ErrorKind::aborted,
                             "Aborted by user, but the editor may have written the file"};
        if (!answer) return answer.error();

        const std::optional<DiskText> disk = text_on_disk(path, {});
        if (!disk) return {};
        const std::pair<Gist, Gist> versions(gist_of(bytes), gist_of(disk->bytes));
        file.disk_versions.insert(versions.second);
        const bool has_editor_saved = disk->exists && versions.first == versions.second;
        if (!has_editor_saved) file.unsaved_over = versions;
        if (!has_editor_saved || disk->bytes == bytes) return {};
        // It has saved other line endings or more newlines than were approved. The wrapped workspace would
        // take the editor's write for a stranger's, and refuse.
        return ma::local_workspace()->write(path, bytes, {});
    }

    Editor& editor_;
    const std::filesystem::path cwd_;
    const ma::JournalOptions journal_;
    std::map<std::string, KnownFile> files_;
};

}  // namespace acp
