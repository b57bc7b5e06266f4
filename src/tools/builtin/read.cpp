#include "core/base64.hpp"
#include "core/image.hpp"
#include "core/json.hpp"
#include "core/text.hpp"
#include "tools/builtin/shared.hpp"

namespace mini_agent::detail {

struct ReadArgs {
    std::string path;
    std::uint64_t offset = 1;
    std::uint64_t limit = max_output_lines;

    void describe(Params& p) {
        p.required("path", path, path_help);
        p.optional("offset", offset, "The first line to show, from 1").range(1);
        p.optional("limit", limit, "The most lines to show").range(1);
    }
};

// Takes a file's text in pieces, counts its lines, and keeps one page of them.
class Page {
public:
    Page(std::uint64_t first, std::uint64_t limit)
        : first_(first), limit_(std::min<std::uint64_t>(limit, max_output_lines)) {}

    void add(std::string_view piece) {
        if (piece.empty()) return;
        in_line_ = piece.back() != '\n';
        const std::uint64_t after = ended_lines_ + count_newlines(piece);
        while (!full_ && after + 1 >= first_) {
            const std::size_t end = piece.find('\n');
            const bool wanted = ended_lines_ + 1 >= first_;
            // One byte more than fits is enough to know that the line is too long.
            if (wanted) line_ += piece.substr(0, std::min(end, max_output_bytes + 1 - line_.size()));
            if (end == std::string_view::npos) break;
            if (wanted && ends_with(line_, "\r")) line_.pop_back();
            if (wanted) show_line();
            ++ended_lines_;
            piece.remove_prefix(end + 1);
        }
        ended_lines_ = after;
    }

    ToolResult finish(const std::string& path) {
        const std::uint64_t total = ended_lines_ + (in_line_ ? 1 : 0);
        if (first_ > std::max<std::uint64_t>(total, 1)) {
            fail(ErrorKind::invalid_argument, "offset " + std::to_string(first_) + " is past the end of " +
                                                  path + " (" + std::to_string(total) + " lines)");
        }
        if (in_line_ && !full_) show_line();
        const std::uint64_t next = first_ + shown_;
        if (cut_)
            text_ += "\n[truncated: line " + std::to_string(first_) + " is too long and is shown in part]";
        if (next <= total) {
            text_ += "\n[truncated: showing lines " + std::to_string(first_) + "-" +
                     std::to_string(next - 1) + " of " + std::to_string(total) +
                     "; use offset=" + std::to_string(next) + " to continue]";
        }
        ToolResult result("File: " + path + " (" + std::to_string(total) + " lines)" + text_);
        result.details = make_object("path", path, "total_lines", total, "shown_lines", shown_, "truncated",
                                     cut_ || next <= total);
        return result;
    }

private:
    void show_line() {
        const std::string row =
            "\n" + std::to_string(first_ + shown_) + ": " + mend_utf8(std::exchange(line_, {}));
        const bool fits = text_.size() + row.size() <= max_output_bytes;
        cut_ = !fits && shown_ == 0;
        if (fits || cut_) {
            text_ += first_bytes(row, max_output_bytes);
            ++shown_;
        }
        full_ = !fits || shown_ == limit_;
    }

    const std::uint64_t first_;
    const std::uint64_t limit_;
    std::uint64_t ended_lines_ = 0;
    std::uint64_t shown_ = 0;
    bool in_line_ = false;
    bool full_ = false;
    bool cut_ = false;
    std::string line_;
    std::string text_;
};

static ToolResult whole_file(const std::string& path, const std::string& kind, std::uint64_t size) {
    ToolResult result("File: " + path + " (" + kind + ", " + std::to_string(size) + " bytes)");
    result.details = make_object("path", path, "total_lines", 0, "shown_lines", 0, "truncated", false);
    return result;
}

static ToolResult read_image(File& file, std::string bytes, const std::string& path) {
    constexpr std::size_t max_size = max_image_base64 / 4 * 3;
    const std::string type(image_media_type(bytes));
    bytes += file.read(max_size);
    if (bytes.size() > max_size) fail(ErrorKind::file, path + " is too large an image: over 5 MB as base64");
    const std::optional<std::uint32_t> side = image_longer_side(bytes);
    if (!side) fail(ErrorKind::file, path + " begins like an image, but is damaged");
    if (*side > max_image_side)
        fail(ErrorKind::file, path + " is too large an image: over 8000 pixels a side");
    ToolResult result = whole_file(path, type, bytes.size());
    result.images.push_back({encode_base64(bytes), type});
    return result;
}

static ToolResult read_file(const Workspace& workspace, const ReadArgs& args, const CancelToken& cancel) {
    File file = open_existing(workspace, args.path, [](const Location& where) { return File(where); });
    std::string start = file.read(chunk_size);
    // Text may begin with the letters of a GIF's signature, but every image has a NUL early on.
    if (detect_encoding(start) == Encoding::binary) {
        if (image_media_type(start).empty()) return whole_file(args.path, "binary", file.size());
        return read_image(file, std::move(start), args.path);
    }
    Page page(args.offset, args.limit);
    read_text(file, std::move(start), [&](std::string_view piece) {
        fail_if_cancelled(cancel);
        page.add(piece);
        return true;
    });
    return page.finish(args.path);
}

Tool make_read_tool(Workspace workspace) {
    return {"read",
            "Read a text file or view an image. Shows numbered lines, at most 2000 or 50 KiB at a time; "
            "use offset and limit for the rest. The numbers are not part of the file.",
            [base = std::move(workspace)](const ReadArgs& args, const ToolContext& context) {
                return read_file(base, args, context.cancel);
            }};
}

}  // namespace mini_agent::detail
