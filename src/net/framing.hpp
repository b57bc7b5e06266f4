// The bytes of a response, as httplib gets them.
#pragma once

#include <charconv>

#include "core/text.hpp"
#include "net/connection.hpp"
#include "net/headers.hpp"

namespace mini_agent::detail {

// It bounds the lines, leaves out what some versions of httplib fail on (interim responses and trailers), and
// joins the pieces of the body. It throws nothing at httplib, which the host may have built without
// exceptions.
class ResponseSource {
public:
    ResponseSource(ByteSource& bytes, const HttpReceiver& receiver, WaitLimits limits)
        : bytes_(bytes), receiver_(receiver), limits_(std::move(limits)) {}

    // The number of bytes, 0 at the end, or -1 to stop.
    MINI_AGENT_DETAIL_HOT std::ptrdiff_t read(char* buffer, std::size_t size) {
        try {
            if (failure_ || !wanted_) return -1;
            if (stage_ == Stage::start) {
                ahead_ = read_final_status_line();
                stage_ = Stage::head;
            } else if (stage_ == Stage::trailers) {
                skip_to_blank_line();
                ahead_ = "\r\n";
                stage_ = Stage::body;
            }
            const std::size_t count = ahead_.empty() ? read_bytes(buffer, size) : ahead_.copy(buffer, size);
            if (!ahead_.empty()) ahead_.erase(0, count);
            return wanted_ ? static_cast<std::ptrdiff_t>(count) : -1;
        } catch (...) {
            failure_ = std::current_exception();
            return -1;
        }
    }

    // These take what httplib has made of the bytes.
    void take_head(const Headers& headers) {
        stage_ =
            to_lower(header_value(headers, "transfer-encoding")) == "chunked" ? Stage::chunks : Stage::body;
    }

    void take_body(std::string_view piece) {
        framing_ = 0;
        line_.clear();
        body_ += piece;
    }

    // Fails if reading has failed. False if the receiver has ended the request.
    bool finish() {
        if (!pass_on_body()) return false;
        if (failure_) std::rethrow_exception(failure_);
        return true;
    }

private:
    enum class Stage { start, head, body, chunks, trailers };
    static constexpr std::size_t max_status_line = 512;
    static constexpr std::size_t max_line = 8192;
    static constexpr std::size_t max_framing = std::size_t{256} << 10;

    MINI_AGENT_DETAIL_HOT std::size_t read_bytes(char* buffer, std::size_t size) {
        std::string_view& unread = bytes_.unread;
        if (unread.empty() && pass_on_body()) bytes_.fill(limits_);
        if (unread.empty()) return 0;
        // httplib reads lines byte by byte. If such a byte was of a body without chunks, take_body() follows.
        if (chunk_left_ == 0 && size == 1) {
            *buffer = unread.front();
            unread.remove_prefix(1);
            take_line_byte(*buffer);
            return 1;
        }
        const std::size_t count = unread.copy(buffer, size);
        unread.remove_prefix(count);
        chunk_left_ -= std::min<std::uint64_t>(chunk_left_, count);
        return count;
    }

    std::string read_line() {
        std::string line;
        for (char byte = 0; byte != '\n' && read_bytes(&byte, 1) == 1;) line += byte;
        return line;
    }

    void skip_to_blank_line() {
        while (!trim(read_line()).empty()) {
        }
    }

    std::string read_final_status_line() {
        while (true) {
            std::string line = read_line();
            if (!starts_with(line, "HTTP/1.1 1") && !starts_with(line, "HTTP/1.0 1")) return line;
            skip_to_blank_line();
        }
    }

    MINI_AGENT_DETAIL_HOT void take_line_byte(char byte) {
        line_ += byte;
        ++framing_;
        if (line_.size() > max_status_line || framing_ > max_framing) check_lengths();
        if (byte == '\n') end_line();
    }

    // httplib reads lines without a bound, and matches the status line with a recursive regex.
    void check_lengths() const {
        const std::size_t limit = starts_with(line_, "HTTP/") ? max_status_line : max_line;
        if (line_.size() > limit || framing_ > max_framing)
            fail(ErrorKind::bad_reply, "The server's status line or headers are too long");
    }

    MINI_AGENT_DETAIL_HOT void end_line() {
        if (!ends_with(line_, "\r\n")) return;
        const bool is_size =
            stage_ == Stage::chunks &&
            std::from_chars(line_.data(), line_.data() + line_.size(), chunk_left_, 16).ec == std::errc();
        if (is_size && chunk_left_ == 0) stage_ = Stage::trailers;
        line_.clear();
    }

    bool pass_on_body() {
        if (wanted_ && !body_.empty()) {
            wanted_ = receiver_.on_body(body_);
            limits_.timeout = receiver_.timeout();
        }
        body_.clear();
        return wanted_;
    }

    ByteSource& bytes_;
    const HttpReceiver& receiver_;
    WaitLimits limits_;
    std::exception_ptr failure_;
    Stage stage_ = Stage::start;
    std::string ahead_;             // a line that httplib is to read next
    std::string line_;              // the one that is being read
    std::size_t framing_ = 0;       // bytes since the last piece of the body
    std::uint64_t chunk_left_ = 0;  // bytes of data that the last size line has announced
    std::string body_;              // what the receiver has not got yet
    bool wanted_ = true;
};

}  // namespace mini_agent::detail
