#include "core/json.hpp"
#include "tools/builtin/diff.hpp"
#include "tools/builtin/match.hpp"
#include "tools/builtin/nearest.hpp"
#include "tools/builtin/shared.hpp"
#include "tools/builtin/text_file.hpp"

namespace mini_agent::detail {

struct EditArgs {
    std::string path;
    std::string old_text;
    std::string new_text;
    std::optional<bool> replace_all;

    void describe(Params& p) {
        p.required("path", path, path_help);
        p.required("old_text", old_text, "The exact text to replace; it must occur once");
        p.required("new_text", new_text, "The text to put in its place");
        p.optional("replace_all", replace_all, "Replace every match");
    }
};

// An edit that has been worked out, and not yet saved.
class Edit {
public:
    Edit(Target& target, const EditArgs& args, const ToolContext& context)
        : args_(args),
          cancel_(context.cancel),
          target_(target),
          old_(target_.require(load_text(target_, IfNoText::stop))) {
        if (args.old_text.empty()) reject("old_text is empty; use write to make a file");
        if (old_.fault) refuse(old_.fault);
        if (old_.damaged_utf16) refuse("it is not valid UTF-16. Convert it first, as with iconv");
        if (old_.form.cr_endings) lf_text_ = cr_to_lf(old_.text);

        const Matcher matcher(view(), old_.form.cr_endings ? cr_to_lf(args.old_text) : args.old_text);
        const bool all = args.replace_all.value_or(false);
        matcher.find_all(all ? Matcher::Overlaps::skip : Matcher::Overlaps::count, cancel_,
                         [&](std::size_t end) {
                             ++count_;
                             if (count_ <= max_listed) begins_.push_back(matcher.begin_of(end));
                             if (all || count_ == 1) replace(matcher.begin_of(end), end);
                         });
        const bool wants_ascii = all_of(args.old_text, is_ascii);
        if (count_ == 0) {
            const bool is_legacy = !wants_ascii && utf8_counts().invalid > 0;
            reject("old_text not found in ", args.path, ". ",
                   is_legacy
                       ? "The file is not UTF-8, so match only ASCII, or convert it first, as with iconv. "
                       : "",
                   describe_nearest(view(), args.old_text, cancel_));
        }
        if (count_ > 1 && !all) {
            reject("old_text found ", count_, " times, must be unique. It is ", match_lines(),
                   ". Add the text around one of them, or set replace_all.");
        }
        if (!changes_) {
            reject("Nothing was changed in ", args.path,
                   ", as new_text is the same as the text that it replaces. "
                   "Line endings stay as the file has them.");
        }
        if (!all_of(args.new_text, is_ascii) && has_another_encoding()) {
            refuse(
                "it is not UTF-8, so new_text must be ASCII, or the file would mix two encodings. "
                "Convert it first, as with iconv");
        }
        copy_up_to(old_.text.size());
    }

    ToolResult preview() const { return previewed(target_.path, &view(), new_view(), cancel_); }

    ToolResult save() {
        const std::string count = concat(count_, count_ > 1 ? " replacements, " : " replacement, ");
        ToolResult result(concat("Edited ", args_.path, ":\n", count, match_lines()));
        result.details =
            make_object("path", args_.path, "old_text", args_.old_text, "new_text", args_.new_text);
        if (args_.replace_all.value_or(false)) result.details["replacements"] = count_;
        result.details["diff"] = diff(view(), old_.form.cr_endings ? std::string_view(new_view()) : text_,
                                      cancel_, max_output_bytes);
        const Sighting sighting{Sighting::Kind::edit, "", "", target_.version};
        target_.write(encode_text(std::move(text_), old_.form, cancel_), &old_.bytes);
        target_.claim({sighting, args_.new_text});
        return result;
    }

private:
    static constexpr std::size_t max_listed = 20;

    [[noreturn]] void refuse(const std::string& why) const {
        fail(ErrorKind::file, "Cannot edit ", args_.path, ": ", why);
    }

    // The old text as read shows it, at the same offsets.
    const std::string& view() const { return old_.form.cr_endings ? lf_text_ : old_.text; }
    std::string new_view() const { return old_.form.cr_endings ? cr_to_lf(text_) : text_; }

    void copy_up_to(std::size_t end) {
        if (copied_ == 0) text_.reserve(old_.text.size() + 2 * args_.new_text.size());
        for (; copied_ < end; copied_ = std::min(copied_ + chunk_size, end)) {
            fail_if_cancelled(cancel_);
            text_.append(old_.text, copied_, std::min(chunk_size, end - copied_));
        }
    }

    // That of the line in which a match begins, or for the last line of the one before.
    const char* ending_at(std::size_t begin) {
        const std::string_view text = view();
        if (newline_ <= begin) newline_ = text.find('\n', begin);
        if (newline_ == npos && !last_newline_) last_newline_ = text.rfind('\n');
        const std::size_t at = newline_ != npos ? newline_ : *last_newline_;
        if (at == npos) return "\n";
        if (old_.text[at] == '\r') return "\r";
        const bool follows_cr = at > 0 && text[at - 1] == '\r';
        return follows_cr ? "\r\n" : "\n";
    }

    // In Shift-JIS, GBK and Big5, the second byte of a character may be one of ASCII from "@" on.
    bool may_split_a_character(std::size_t begin) {
        const std::string& text = old_.text;
        const bool may_be_second_byte = text[begin] >= '@' && text[begin] <= '~';
        return may_be_second_byte && begin > 0 && !is_ascii(text[begin - 1]) && has_another_encoding();
    }

    bool has_another_encoding() { return utf8_counts().invalid > utf8_counts().valid; }

    const Utf8Counts& utf8_counts() {
        if (!counts_) counts_ = count_utf8(old_.text, cancel_);
        return *counts_;
    }

    void replace(std::size_t begin, std::size_t end) {
        if (may_split_a_character(begin)) {
            refuse(
                "it is not UTF-8, and a match begins with what may be the second byte of a character. "
                "Begin old_text elsewhere, or convert the file first, as with iconv");
        }
        const std::string_view ending = ending_at(begin);
        const std::string replacement =
            ending == "\n" ? args_.new_text : with_line_ending(args_.new_text, ending);
        changes_ = changes_ || old_.text.compare(begin, end - begin, replacement) != 0;
        copy_up_to(begin);
        text_ += replacement;
        copied_ = end;
        if (text_.size() > 2 * max_text_size) refuse("it would grow to over 512 MiB");
    }

    // Such as "at lines 3, 17".
    std::string match_lines() const {
        std::string list = count_ > 1 ? "at lines " : "at line ";
        std::size_t line = 1;
        for (std::size_t i = 0; i < begins_.size(); ++i) {
            const std::size_t from = i == 0 ? 0 : begins_[i - 1];
            line += count_newlines(std::string_view(view()).substr(from, begins_[i] - from));
            list += concat(i > 0 ? ", " : "", line);
        }
        return list + (count_ > max_listed ? " and more" : "");
    }

    const EditArgs& args_;
    const CancelToken& cancel_;
    Target& target_;
    const TextFile old_;
    std::string lf_text_;      // for a file with CR endings
    std::string text_;         // the new one
    std::size_t copied_ = 0;   // of the old text
    std::size_t newline_ = 0;  // the next one from the last match on
    std::optional<std::size_t> last_newline_;
    std::optional<Utf8Counts> counts_;  // of the old text, once they are needed
    std::size_t count_ = 0;
    std::vector<std::size_t> begins_;  // of the first matches
    bool changes_ = false;
};

Tool make_edit_tool(const Place& place) {
    return change_tool<Edit, EditArgs>(
        "edit", "Replace one exact piece of text in a file. old_text must match once, white space included.",
        place);
}

}  // namespace mini_agent::detail
