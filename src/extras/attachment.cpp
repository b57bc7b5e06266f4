#include "extras/attachment.hpp"

#include "core/blocks.hpp"
#include "core/encoding.hpp"
#include "core/failure.hpp"
#include "core/image.hpp"
#include "core/json.hpp"
#include "core/text.hpp"

namespace mini_agent {

Result<Block> attachment(const std::string& name, std::string bytes) {
    using namespace detail;
    return guarded([&]() -> Block {
        const TextForm form = detect_form(bytes);
        if (form.encoding == Encoding::binary) {
            if (!image_media_type(bytes).empty()) return checked_image(name, bytes);
            if (!is_pdf(bytes))
                fail(ErrorKind::file, name + " is binary, and no PDF, PNG, JPEG, GIF or WebP");
            if (bytes.size() > std::size_t{20} << 20)
                fail(ErrorKind::file, name + " is too large a PDF: over 20 MiB");
            return OpaqueBlock{make_object(
                "type", "document", "source",
                make_object("type", "base64", "media_type", "application/pdf", "data", encode_base64(bytes)),
                "title", mend_utf8(name.empty() ? "PDF" : name))};
        }
        bytes = TextDecoder(form).decode(std::move(bytes), true);
        return TextBlock{mend_utf8(tag_as_file(name, bytes))};
    });
}

}  // namespace mini_agent
