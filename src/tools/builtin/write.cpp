#include "core/json.hpp"
#include "tools/builtin/diff.hpp"
#include "tools/builtin/shared.hpp"
#include "tools/builtin/text_file.hpp"

namespace mini_agent::detail {

struct WriteArgs {
    std::string path;
    std::string content;
    std::optional<bool> exact;

    void describe(Params& p) {
        p.required("path", path, path_help);
        p.required("content", content, "The whole content of the file");
        p.optional("exact", exact, "Do not keep the old file's encoding and line endings");
    }
};

// The line endings that a file has most of.
struct Endings {
    const char* name;  // "" for LF
    const char* bytes;
    bool are_mixed;
};

static Endings endings_of(const TextFile& file) {
    if (file.form.cr_endings) return {"CR", "\r", false};
    const std::size_t newlines = count_newlines(file.text);
    const std::size_t crlfs = count_occurrences(file.text, "\r\n");
    const bool are_mixed = crlfs > 0 && crlfs < newlines;
    if (2 * crlfs > newlines) return {"CRLF", "\r\n", are_mixed};
    return {"", "\n", are_mixed};
}

// A write that has been worked out, and not yet saved.
class Write {
public:
    Write(Target& target, const WriteArgs& args, const ToolContext& context)
        : args_(args), context_(context), target_(target), text_(args.content) {
        check_path(target.workspace());
        Result<TextFile> old = load_text(target_, IfNoText::read_on);
        is_new_ = !old && old.error().kind == ErrorKind::not_found;
        if (is_new_) return;
        old_ = target_.require(std::move(old));
        check_what_read_hid();
        if (!args.exact.value_or(false) && !text_.empty()) keep_form();
    }

    ToolResult preview() const {
        const std::string before = old_.form.cr_endings ? cr_to_lf(old_.text) : old_.text;
        ToolResult result = previewed(target_.path, is_new_ ? nullptr : &before, args_.content,
                                      context_.cancel, old_.fault ? target_.version : "");
        if (old_.fault)
            result.output.insert(0, concat("@@ the old file is not shown, as ", old_.fault, "\n"));
        return result;
    }

    ToolResult save() {
        const std::string bytes = encode_text(std::move(text_), form_, context_.cancel);
        if (old_.size > max_version_size && target_.is_recorded())
            refuse("it is over 256 MiB, so no copy of it can be kept for undo");
        if (would_destroy_unseen_text(bytes)) return refuse_once();

        ToolResult result(concat("Wrote ", bytes.size(), " bytes to ", args_.path, notices_));
        result.details = make_object("path", args_.path, "bytes_written", bytes.size(), "created", is_new_);
        target_.write(bytes, is_new_ ? nullptr : &old_.bytes);
        target_.claim({{Sighting::Kind::write}, args_.content});
        return result;
    }

private:
    [[noreturn]] void refuse(const std::string& why) const { reject("Cannot write ", args_.path, ": ", why); }

    // The guard.
    bool would_destroy_unseen_text(const std::string& bytes) const {
        if (is_new_ || !context_.files) return false;
        const std::string& version = target_.version;
        const bool loses_nothing = version == fingerprint_of("") || version == fingerprint_of(bytes);
        if (loses_nothing) return false;
        const std::optional<Sightings> sightings = context_.files->recall(target_.path);
        if (!sightings) return false;
        return !knows_version(*sightings, version) &&
               !has_been_warned(*sightings, version, fingerprint_of(args_.content));
    }

    ToolResult refuse_once() const {
        const std::string reason = concat(
            "Nothing was written, as ", args_.path,
            " has text that you have not seen, which would be lost. If you have read it, it has changed "
            "since, or that result is no longer in this conversation. Read it first, or use edit. If you do "
            "mean to replace all of it, repeat this call.");
        target_.claim({{Sighting::Kind::warning, "", "", fingerprint_of(args_.content)}, reason});
        return ToolResult::error(reason);
    }

    // A folder with such a name invites `rm -rf ~`.
    void check_path(Workspace& workspace) const {
        if (const std::string hint = unexpanded_hint(workspace, args_.path, context_.cancel); !hint.empty())
            refuse(hint);
        fs::path way;
        for (const fs::path& step : to_path(args_.path)) {
            way /= step;
            if (step == "~" && !names_in(workspace, to_text(way), context_.cancel))
                refuse("it would make a folder named ~, which is not the home folder");
        }
    }

    // Whatever stood in for a part of the file must not take its place.
    void check_what_read_hid() {
        const bool copies_omission = contains(text_, omission_words) && !contains(old_.text, omission_words);
        if (copies_omission && !old_.text.empty())
            refuse(
                "the content has a line that was shown only in part, and the rest of it would be lost. Use "
                "edit");
        if (!old_.damaged_utf16 && count_utf8(old_.text, context_.cancel).invalid == 0) return;
        if (contains(text_, "\xEF\xBF\xBD")) {
            refuse(
                "it has text that is not UTF-8, which read shows as U+FFFD, and writing that back would "
                "destroy it. Use edit, which keeps every other byte, or convert the file first, as with "
                "iconv");
        }
        notices_ += "\n[The old file had text that was not UTF-8, and that is now gone]";
    }

    // The model sees every file as UTF-8 with LF, and writes it back so.
    void keep_form() {
        form_ = old_.form;
        if (form_.bom && starts_with(text_, utf8_bom)) text_.erase(0, utf8_bom.size());
        const bool has_only_lfs = contains(text_, "\n") && !contains(text_, "\r\n");
        const Endings old = endings_of(old_);
        const char* kept_endings = has_only_lfs ? old.name : "";
        if (*kept_endings != '\0') text_ = with_line_ending(text_, old.bytes);
        if (const std::string kept = describe_form(form_, kept_endings); !kept.empty())
            notices_ += concat("\n[Saved as the file was, with ", kept, ". To change that, set exact]");
        if (has_only_lfs && old.are_mixed) {
            notices_ += concat("\n[The file mixed CRLF and LF line endings, and now has only ",
                               *kept_endings != '\0' ? "CRLF]" : "LF]");
        }
    }

    const WriteArgs& args_;
    const ToolContext& context_;
    Target& target_;
    bool is_new_ = false;
    TextFile old_;
    std::string text_;
    TextForm form_;
    std::string notices_;
};

Tool make_write_tool(const Place& place) {
    return change_tool<Write, WriteArgs>(
        "write", "Create or replace a whole file. Makes missing parent folders.", place);
}

}  // namespace mini_agent::detail
