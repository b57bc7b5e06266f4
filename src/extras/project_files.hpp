// Reading a project's files for its context.
#pragma once

#include "core/encoding.hpp"
#include "core/text.hpp"
#include "extras/project_context.hpp"
#include "files/names.hpp"
#include "os/clock.hpp"

namespace mini_agent::detail {

// These begin lines of the section "environment".
inline constexpr std::string_view directory_label = "Working directory: ";
inline constexpr std::string_view date_label = "Date: ";

inline std::string today() { return format_local_time("%Y-%m-%d"); }

// `text` trimmed, with LF endings, as valid UTF-8, and cut after `limit` bytes.
inline std::string bounded(std::string_view text, std::size_t limit) {
    const std::string clean = mend_utf8(replace_all(trim(text), "\r\n", "\n"));
    return clean.size() <= limit ? clean : concat(first_bytes(clean, limit), "\n[truncated]");
}

struct FileStart {
    std::string text;
    bool is_exact = true;  // false if bytes were replaced or dropped
};

// A stray NUL, as a crash or a careless tool leaves one, does not make a file binary here.
static FileStart start_of(File& file, std::size_t limit) {
    std::string start = file.read(std::max(4 * limit + 8, chunk_size));
    TextForm form = detect_form(start);
    const std::string_view nul("\0", 1);
    if (form.encoding == Encoding::binary) {
        const std::string rest = replace_all(start, nul, "");
        form = detect_form(rest);
        if (form.encoding != Encoding::utf8 || mend_utf8(rest).size() > rest.size() + rest.size() / 8)
            fail(ErrorKind::file, "it is not text");
    }
    const std::string decoded = TextDecoder(form).decode(std::move(start), true);
    const std::string shown(first_bytes(decoded, limit));
    return {bounded(replace_all(decoded, nul, ""), limit),
            !contains(shown, nul) && mend_utf8(shown) == shown};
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

    // The links in the home folder are the user's own, so they may lead anywhere.
    static ProjectFiles of_home(const fs::path& home) {
        ProjectFiles files(home);
        files.folders_ = {home};
        files.trusts_links_ = true;
        return files;
    }

    const fs::path& here() const { return folders_.back(); }
    const std::vector<fs::path>& folders() const { return folders_; }
    // Of the repository, or outside one here().
    const fs::path& root() const { return folders_.front(); }

    // The start of a text file. "" if it is missing, or with a warning if it cannot be used.
    std::string text_of(const fs::path& path, std::size_t limit) {
        const std::optional<fs::path> real = real_path(path);
        if (!real) return "";
        Result<FileStart> start = guarded([&] {
            File file(locate(*real));
            return start_of(file, limit);
        });
        if (!start) {
            warn(path, "is left out: " + start.error().message);
            return "";
        }
        if (!start->is_exact && is_instructions_file(to_text(path)))
            warn(path, "is not UTF-8, or UTF-16 with a BOM, so the model cannot read all of it");
        return std::move(start->text);
    }

    // With "/" after those of folders. A link has none.
    Strings names_in(const fs::path& directory) const {
        constexpr std::size_t limit = 5000;
        Result<Strings> names = guarded([&] {
            if (trusts_links_) return list_directory(directory, limit);
            return list_directory(locate_beneath(root(), directory / ".", false), limit);
        });
        return names ? std::move(*names) : Strings();
    }

    // The first of the files that has text, from here() or else from root(). Its text is "" if there is none.
    ContextSection first_file(const char* section, std::initializer_list<const char*> files,
                              std::size_t limit) {
        ContextSection found = first_in(here(), section, files, limit);
        return found.text.empty() && here() != root() ? first_in(root(), section, files, limit) : found;
    }

    // From the root down. The files share 64 KiB. The nearest has the first claim, and comes last, as it has
    // the last word.
    std::vector<ContextSection> rules() {
        std::vector<ContextSection> sections;
        std::size_t room = std::size_t{64} << 10;
        const auto add_first_of = [&](const fs::path& folder, std::initializer_list<const char*> files) {
            const std::size_t limit = std::min<std::size_t>(room, 32768);
            ContextSection found = first_in(folder, "rules", files, limit);
            const auto says_the_same = [&](const ContextSection& other) { return other.text == found.text; };
            if (found.text.size() > limit)
                warn(to_path(found.source), concat("is cut after ", limit, " bytes"));
            if (found.text.empty() || any_of(sections, says_the_same)) return;
            room -= std::min(room, found.text.size());
            sections.insert(sections.begin(), std::move(found));
        };
        for (auto folder = folders_.rbegin(); folder != folders_.rend(); ++folder) {
            add_first_of(*folder, {"AGENTS.md", "CLAUDE.md"});
            add_first_of(*folder / ".claude", {"CLAUDE.md"});
        }
        return sections;
    }

    void warn(const fs::path& path, const std::string& what) {
        warnings_ += concat(to_text(path), " ", what, "\n");
    }
    // A line for each.
    const std::string& warnings() const { return warnings_; }
    void take_warnings_of(const ProjectFiles& other) { warnings_ += other.warnings_; }

private:
    // `real` has no link in it.
    Location locate(const fs::path& real) const {
        if (trusts_links_) return real;
        const fs::path inside = real.lexically_relative(root());
        if (inside.empty() || *inside.begin() == "..")
            fail(ErrorKind::file, "it is a link out of the project");
        // Git's configuration may hold credentials.
        if (std::find(inside.begin(), inside.end(), ".git") != inside.end())
            fail(ErrorKind::file, "it is a link into .git");
        return locate_beneath(root(), inside, false);
    }

    ContextSection first_in(const fs::path& folder, const char* section,
                            std::initializer_list<const char*> files, std::size_t limit) {
        for (const char* file : files) {
            std::string text = text_of(folder / file, limit);
            if (!is_blank(text)) return {section, std::move(text), to_text(folder / file)};
        }
        return {};
    }

    std::vector<fs::path> folders_;  // from root() to here()
    bool trusts_links_ = false;
    std::string warnings_;
};

}  // namespace mini_agent::detail
