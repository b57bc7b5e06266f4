// Reading a project's files for its context.
#pragma once

#include "core/encoding.hpp"
#include "core/text.hpp"
#include "extras/project_context.hpp"
#include "os/file.hpp"

namespace mini_agent::detail {

// Begins the section "environment".
inline constexpr std::string_view directory_label = "Working directory: ";

// `text` trimmed, with LF endings, as valid UTF-8, and cut after `limit` bytes.
inline std::string bounded(std::string_view text, std::size_t limit) {
    const std::string clean = mend_utf8(replace_all(trim(text), "\r\n", "\n"));
    return clean.size() <= limit ? clean : concat(first_bytes(clean, limit), "\n[truncated]");
}

// A stray NUL, as a crash or a careless tool leaves one, does not make a file binary here.
static std::string start_of(File& file, std::size_t limit) {
    std::string start = file.read(std::max(4 * limit + 8, chunk_size));
    TextForm form = detect_form(start);
    const std::string_view nul("\0", 1);
    if (form.encoding == Encoding::binary) {
        const std::string rest = replace_all(start, nul, "");
        form = detect_form(rest);
        if (form.encoding != Encoding::utf8 || mend_utf8(rest).size() > rest.size() + rest.size() / 8)
            fail(ErrorKind::file, "it is not text");
    }
    return bounded(replace_all(TextDecoder(form).decode(std::move(start), true), nul, ""), limit);
}

// A directory and the repository around it. No symbolic link leads it out of that, as a clone may have any.
class ProjectFiles {
public:
    // `directory` is canonical.
    explicit ProjectFiles(const fs::path& directory) {
        for (fs::path folder = directory;; folder = folder.parent_path()) {
            folders_.insert(folders_.begin(), folder);
            if (file_id(folder / ".git")) return;
            if (folder == folder.parent_path()) break;
        }
        folders_ = {directory};
    }

    const fs::path& here() const { return folders_.back(); }
    const std::vector<fs::path>& folders() const { return folders_; }
    // Of the repository, or outside one here().
    const fs::path& root() const { return folders_.front(); }

    // The start of a text file. "" if it is missing, or with a warning if it cannot be used.
    std::string text_of(const fs::path& path, std::size_t limit) {
        const std::optional<fs::path> found = real_path(path);
        if (!found) return "";
        const fs::path real = found->lexically_relative(root());
        Result<std::string> text = guarded([&] {
            if (real.empty() || *real.begin() == "..")
                fail(ErrorKind::file, "it is a link out of the project");
            // Git's configuration may hold credentials.
            if (std::find(real.begin(), real.end(), ".git") != real.end())
                fail(ErrorKind::file, "it is a link into .git");
            File file(locate_beneath(root(), real, false));
            return start_of(file, limit);
        });
        if (!text) warn(path, "is left out: " + text.error().message);
        return text ? *text : "";
    }

    Strings names_in(const fs::path& directory) const {
        auto names =
            guarded([&] { return list_directory(locate_beneath(root(), directory / ".", false), 5000); });
        return names ? std::move(*names) : Strings();
    }

    // The first of the files that has text, from here() or else from root(). Its text is "" if there is none.
    ContextSection first_file(const char* section, std::initializer_list<const char*> files,
                              std::size_t limit) {
        ContextSection found = first_in(here(), section, files, limit);
        return found.text.empty() && here() != root() ? first_in(root(), section, files, limit) : found;
    }

    // From the root down.
    // The files share 64 KiB. The nearest has the first claim, and comes last, as it has the last word.
    std::vector<ContextSection> rules() {
        std::vector<ContextSection> sections;
        std::size_t room = std::size_t{64} << 10;
        for (auto folder = folders_.rbegin(); folder != folders_.rend(); ++folder) {
            const std::size_t limit = std::min<std::size_t>(room, 32768);
            ContextSection found = first_in(*folder, "rules", {"AGENTS.md", "CLAUDE.md"}, limit);
            if (found.text.size() > limit)
                warn(to_path(found.source), concat("is cut after ", limit, " bytes"));
            room -= std::min(room, found.text.size());
            if (!found.text.empty()) sections.insert(sections.begin(), std::move(found));
        }
        return sections;
    }

    void warn(const fs::path& path, const std::string& what) {
        warnings_ += concat(to_text(path), " ", what, "\n");
    }
    // A line for each.
    const std::string& warnings() const { return warnings_; }

private:
    ContextSection first_in(const fs::path& folder, const char* section,
                            std::initializer_list<const char*> files, std::size_t limit) {
        for (const char* file : files) {
            std::string text = text_of(folder / file, limit);
            if (!is_blank(text)) return {section, std::move(text), to_text(folder / file)};
        }
        return {};
    }

    std::vector<fs::path> folders_;  // from root() to here()
    std::string warnings_;
};

}  // namespace mini_agent::detail
