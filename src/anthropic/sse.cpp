#include "anthropic/sse.hpp"

#include "core/failure.hpp"
#include "core/text.hpp"

namespace mini_agent::detail {

void require_within_limit(std::size_t size, const char* what) {
    if (size <= max_reply_size) return;
    fail(ErrorKind::bad_reply, std::string("The server sent ") + what + " larger than the limit of 32 MiB");
}

void SseParser::feed(std::string_view bytes) {
    std::size_t lf = bytes.find('\n');
    std::size_t cr = bytes.find('\r');
    for (std::size_t at = 0; at < bytes.size();) {
        if (std::exchange(after_cr_, false) && bytes[at] == '\n') {
            ++at;
            continue;
        }
        if (lf < at) lf = bytes.find('\n', at);
        if (cr < at) cr = bytes.find('\r', at);
        const std::size_t end = std::min(lf, cr);
        const std::string_view piece = bytes.substr(at, end - at);
        require_within_limit(line_.size() + piece.size(), "a line");
        if (end == std::string_view::npos) {
            line_ += piece;
            return;
        }
        take_line(line_.empty() ? piece : line_.append(piece));
        line_.clear();
        after_cr_ = end == cr;
        at = end + 1;
    }
}

void SseParser::take_line(std::string_view line) {
    if (std::exchange(first_line_, false) && starts_with(line, utf8_bom)) line.remove_prefix(utf8_bom.size());
    if (line.empty()) {
        if (!data_.empty()) handler_(name_, std::string_view(data_).substr(0, data_.size() - 1));
        name_.clear();
        data_.clear();
        return;
    }
    const std::string_view field = line.substr(0, line.find(':'));
    std::string_view value = line.substr(std::min(field.size() + 1, line.size()));
    if (starts_with(value, " ")) value.remove_prefix(1);
    if (field == "event") name_ = value;
    if (field != "data") return;
    require_within_limit(data_.size() + value.size(), "an event");
    data_.append(value).push_back('\n');
}

}  // namespace mini_agent::detail
