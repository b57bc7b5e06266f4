// What the built-in tools have in common.
#pragma once

#include "core/text.hpp"
#include "os/wait.hpp"
#include "tools/builtin/builtin.hpp"
#include "tools/validate.hpp"

namespace mini_agent::detail {

// The most that one call sends to the model, notices aside.
inline constexpr std::size_t max_output_lines = 2000;
inline constexpr std::size_t max_output_bytes = std::size_t{50} << 10;

inline std::size_t room_for_output(const ToolContext& context) {
    constexpr std::size_t notices = 900;
    return std::clamp(context.room, 4096 + notices, max_output_bytes + notices) - notices;
}

// Where not all fits, a line of over `long_line` bytes keeps only `line_end` bytes at each end.
inline constexpr std::size_t long_line = 4096;
inline constexpr std::size_t line_end = 512;
inline constexpr std::string_view omission_words = " bytes of this line omitted]";

// `omitted` bytes are missing from the middle of `line` already.
inline std::string shortened_line(std::string_view line, std::uint64_t omitted = 0) {
    const std::string_view head = first_bytes(line, line_end);
    const std::string_view tail = last_bytes(line, line_end);
    omitted += line.size() - head.size() - tail.size();
    return concat(head, "[", omitted, omission_words, tail);
}

inline constexpr const char* path_help = "Relative to the working directory";

using Place = std::shared_ptr<Workspace>;

Tool make_bash_tool(const Place& place, Millis timeout);
Tool make_read_tool(const Place& place);
Tool make_write_tool(const Place& place);
Tool make_edit_tool(const Place& place);
Tool make_list_dir_tool(const Place& place);

}  // namespace mini_agent::detail
