#include "core/image.hpp"
#include "core/json.hpp"
#include "core/text.hpp"
#include "tools/builtin/page.hpp"
#include "tools/builtin/target.hpp"

namespace mini_agent::detail {

struct ReadArgs {
    std::string path;
    std::uint64_t offset = 1;
    std::uint64_t limit = max_output_lines;
    std::optional<std::uint64_t> column;

    void describe(Params& p) {
        p.required("path", path, path_help);
        p.optional("offset", offset, "The first line to show, from 1").range(1);
        p.optional("limit", limit, "The most lines to show").range(1);
        p.optional("column", column, "Show one long line alone, from this byte on").range(1);
    }
};

static ToolResult read_binary(const std::string& path, std::string_view bytes, std::uint64_t size) {
    ToolResult result;
    if (!image_media_type(bytes).empty()) result.images = {checked_image(path, bytes)};
    const std::string kind = result.images.empty() ? "binary" : result.images[0].media_type;
    result.output = concat("File: ", path, " (", kind, ", ", size, " bytes)");
    if (is_pdf(bytes)) result.output += "\n[It is a PDF. A program such as pdftotext can give its text]";
    result.details = make_object("path", path, "total_lines", 0, "shown_lines", 0, "truncated", false);
    return result;
}

static ToolResult read_file(Workspace& workspace, const ReadArgs& args, const ToolContext& context) {
    Target target(workspace, args.path, context);
    Page page(args.offset, args.limit, args.column, room_for_output(context));
    TextForm form;
    std::optional<TextDecoder> decoder;
    // Text may begin with the letters of a GIF's signature, but every image has a NUL early on.
    std::string binary;
    const std::uint64_t size = target.require(target.read([&](std::string piece, bool last) {
        if (!decoder) {
            form = detect_form(piece);
            decoder.emplace(form);
        }
        if (form.encoding == Encoding::binary) return binary.append(piece).size() <= max_image_size;
        page.add(decoder->decode(std::move(piece), last));
        return true;
    }));
    ToolResult result = binary.empty() ? page.finish(args.path, form) : read_binary(args.path, binary, size);

    const bool is_image = !result.images.empty();
    if (!binary.empty() && !is_image) return result;
    Sighting sighting{Sighting::Kind::read};
    if (!is_image) {
        sighting.skipped_lines = static_cast<std::int64_t>(args.offset - 1);
        sighting.shown_lines = static_cast<std::int64_t>(page.whole_lines());
        sighting.total_lines = count_at(result.details, "total_lines");
    }
    target.claim({std::move(sighting), mend_utf8(result.output), is_image});
    return result;
}

Tool make_read_tool(const Place& place) {
    return built_in(
        {"read",
         "Read a text file or view an image. Shows numbered lines, at most 2000 or 50 KiB at a time; "
         "use offset and limit for the rest. The numbers are not part of the file.",
         [place](const ReadArgs& args, const ToolContext& context) {
             return read_file(*place, args, context);
         }},
        place, Effects::reads);
}

}  // namespace mini_agent::detail
