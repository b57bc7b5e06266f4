#include "core/json.hpp"
#include "core/text.hpp"
#include "tools/builtin/diff.hpp"
#include "tools/builtin/shared.hpp"

namespace mini_agent::detail {

struct EditArgs {
    std::string path;
    std::string old_text;
    std::string new_text;

    void describe(Params& p) {
        p.required("path", path, path_help);
        p.required("old_text", old_text, "The exact text to replace; it must occur once");
        p.required("new_text", new_text, "The text to put in its place");
    }
};

// Passes on `text` in pieces that end between characters, and looks for an abort before each.
template <class F>
static void in_pieces(std::string_view text, const CancelToken& cancel, F take) {
    while (!text.empty()) {
        fail_if_cancelled(cancel);
        const std::string_view piece = first_bytes(text, chunk_size);
        take(piece);
        text.remove_prefix(piece.size());
    }
}

// Whether most of what goes beyond ASCII is not UTF-8, as in Latin-1.
static bool is_legacy_encoding(std::string_view text, const CancelToken& cancel) {
    std::ptrdiff_t balance = 0;
    in_pieces(text, cancel, [&](std::string_view piece) {
        while (!piece.empty()) {
            const char32_t code = pop_char(piece);
            balance += code == not_a_char ? 1 : code >= 0x80 ? -1 : 0;
        }
    });
    return balance > 0;
}

static std::string to_utf16(std::string_view text, Encoding encoding, const CancelToken& cancel) {
    std::string bytes;
    in_pieces(text, cancel, [&](std::string_view piece) { bytes += encode_utf16(piece, encoding); });
    return bytes;
}

static std::string from_utf16(std::string_view bytes, Encoding encoding, const CancelToken& cancel) {
    Utf16Decoder decoder(encoding);
    std::string text;
    in_pieces(bytes, cancel, [&](std::string_view piece) { text += decoder.decode(piece, false); });
    text += decoder.decode("", true);
    return text;
}

// Stops soon after `limit` bytes.
static std::string read_whole(File& file, std::size_t limit, const CancelToken& cancel) {
    std::string content;
    content.reserve(static_cast<std::size_t>(file.size()));
    for (std::string piece; content.size() <= limit && !(piece = file.read(chunk_size)).empty();
         content += piece) {
        fail_if_cancelled(cancel);
    }
    return content;
}

static ToolResult edit_file(const Workspace& workspace, const EditArgs& args, const CancelToken& cancel) {
    constexpr std::size_t max_size = std::size_t{256} << 20;
    const auto refuse = [&](const std::string& why) {
        fail(ErrorKind::file, "Cannot edit " + args.path + ": " + why);
    };
    if (args.old_text.empty())
        fail(ErrorKind::invalid_argument, "old_text is empty; use write to make a file");
    auto [where, file] = open_existing(workspace, args.path,
                                       [](const Location& found) { return std::pair(found, File(found)); });
    std::string content = file.size() > max_size ? "" : read_whole(file, max_size, cancel);
    if (std::max<std::uint64_t>(file.size(), content.size()) > max_size) refuse("it is over 256 MiB");

    const Encoding encoding = detect_encoding(content);
    if (encoding == Encoding::binary) refuse("it is binary");
    if (encoding != Encoding::utf8) {
        std::string decoded = from_utf16(content, encoding, cancel);
        if (to_utf16(decoded, encoding, cancel) != content) refuse("it is not valid UTF-16");
        content = std::move(decoded);
    }

    const Match match = find_match(content, args.old_text, cancel);
    if (match.count == 0) fail(ErrorKind::invalid_argument, "old_text not found in " + args.path);
    if (match.count > 1) {
        fail(ErrorKind::invalid_argument,
             "old_text found " + std::to_string(match.count) + " times, must be unique");
    }
    if (!std::all_of(args.new_text.begin(), args.new_text.end(), is_ascii) &&
        is_legacy_encoding(content, cancel)) {
        refuse("it is not UTF-8, so new_text must be ASCII, or the file would mix two encodings");
    }
    const std::string replacement = with_line_ending(args.new_text, content, match);
    ToolResult result("Edited " + args.path + ":\n" + short_diff(content, match, replacement));
    result.details = make_object("path", args.path, "old_text", args.old_text, "new_text", args.new_text);

    content.replace(match.begin, match.end - match.begin, replacement);
    if (encoding != Encoding::utf8) content = to_utf16(content, encoding, cancel);
    fail_if_cancelled(cancel);
    replace_file(where, content);
    return result;
}

Tool make_edit_tool(Workspace workspace) {
    return {"edit",
            "Replace one exact piece of text in a file. old_text must match once, white space included.",
            [base = std::move(workspace)](const EditArgs& args, const ToolContext& context) {
                return edit_file(base, args, context.cancel);
            }};
}

}  // namespace mini_agent::detail
