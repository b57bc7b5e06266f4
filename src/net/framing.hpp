// The bytes of a response, as httplib gets them.
#pragma once

#include "net/connection.hpp"

namespace mini_agent::detail {

// It bounds the lines, leaves out what some versions of httplib fail on (interim responses and trailers), and
// joins the pieces of the body. It throws nothing at httplib, which the host may have built without
// exceptions.
class ResponseSource {
public:
    ResponseSource(ByteSource& bytes, const HttpReceiver& receiver, WaitLimits limits)
        : bytes_(bytes), receiver_(receiver), limits_(std::move(limits)) {}

    // The number of bytes, 0 at the end, or -1 to stop.
    std::ptrdiff_t read(char* buffer, std::size_t size);

    // These take what httplib has made of the bytes.
    void take_head(const Headers& headers);
    void take_body(std::string_view piece);

    // Fails if reading has failed. False if the receiver has ended the request.
    bool finish();

private:
    enum class Stage { start, head, body, chunks, trailers };

    std::size_t read_bytes(char* buffer, std::size_t size);
    std::string read_line();
    void skip_to_blank_line();
    std::string read_final_status_line();
    void take_line_byte(char byte);
    bool pass_on_body();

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
