// The part of a text file that one call of read shows.
#pragma once

#include "core/encoding.hpp"
#include "core/json.hpp"
#include "tools/builtin/shared.hpp"
#include "tools/tool.hpp"

namespace mini_agent::detail {

// Takes a file's text in pieces, counts its lines, and keeps one page of them.
class Page {
public:
    // Lines and columns count from 1. With a column, the page is the first line from that byte on.
    Page(std::uint64_t first, std::uint64_t limit, std::optional<std::uint64_t> column, std::size_t room)
        : first_(first),
          limit_(column ? 1 : std::min<std::uint64_t>(limit, max_output_lines)),
          column_(column),
          room_(room) {}

    MINI_AGENT_DETAIL_HOT void add(std::string_view piece) {
        if (piece.empty()) return;
        in_line_ = piece.back() != '\n';
        const std::uint64_t after = ended_lines_ + count_newlines(piece);
        while (!full_ && after + 1 >= first_) {
            const std::size_t end = piece.find('\n');
            const bool wanted = ended_lines_ + 1 >= first_;
            if (wanted) add_to_line(piece.substr(0, end));
            if (end == npos) break;
            if (wanted) end_line(true);
            ++ended_lines_;
            piece.remove_prefix(end + 1);
        }
        ended_lines_ = after;
    }

    ToolResult finish(const std::string& path, const TextForm& form) {
        const std::uint64_t total = ended_lines_ + (in_line_ ? 1 : 0);
        if (first_ > std::max<std::uint64_t>(total, 1)) {
            reject("offset ", first_, " is past the end of ", path, " (", total, " lines)");
        }
        if (in_line_ && !full_) end_line(false);

        std::string text = concat("File: ", path, " (", total, " lines)");
        std::vector<std::uint64_t> cut_lines;
        text.reserve(least_size_ + 256);
        for (std::size_t i = 0; i < rows_.size(); ++i) {
            const bool is_cut = whole_size_ > room_ && !rows_[i].shortened.empty();
            text += is_cut ? rows_[i].shortened : rows_[i].whole;
            if (is_cut || next_column_ != 0) cut_lines.push_back(first_ + i);
        }
        whole_lines_ = cut_lines.empty() ? rows_.size() : cut_lines[0] - first_;
        if (column_ > 1U) whole_lines_ = 0;
        if (!cut_lines.empty()) {
            const std::string line = std::to_string(cut_lines.front());
            text += concat("\n[truncated: line ", line, " is too long and is shown in part",
                           cut_lines.size() > 1 ? concat(", as are ", cut_lines.size() - 1, " more") : "",
                           "; use offset=", line, " and column=", std::max<std::uint64_t>(next_column_, 1),
                           " for more of it]");
        }
        const std::uint64_t next = first_ + rows_.size();
        if (next <= total) {
            text += concat("\n[truncated: showing lines ", first_, "-", next - 1, " of ", total,
                           "; use offset=", next, " to continue]");
        }
        if (const std::string hidden = describe_form(form, name_of_endings(form)); !hidden.empty()) {
            text += concat("\n[The file is saved with ", hidden,
                           mixes_endings(form)
                               ? ". Change it with edit, as write would give all lines one ending]"
                               : ", which edit and write keep]");
        }
        if (has_stray_bytes_)
            text +=
                "\n[The file is not UTF-8, and \xEF\xBF\xBD stands for other bytes. Change it with edit, not "
                "write]";
        ToolResult result(std::move(text));
        result.details = make_object("path", path, "total_lines", total, "shown_lines", rows_.size(),
                                     "truncated", !cut_lines.empty() || next <= total);
        return result;
    }

    // After finish(), how many lines at the start of the page are shown whole.
    std::uint64_t whole_lines() const { return whole_lines_; }

private:
    struct Row {
        std::string whole;      // empty if it could never fit
        std::string shortened;  // empty unless the line is long
    };

    bool mixes_endings(const TextForm& form) const { return !form.cr_endings && has_crlf_ && has_lf_; }

    // "" for LF.
    const char* name_of_endings(const TextForm& form) const {
        if (form.cr_endings) return "CR";
        if (mixes_endings(form)) return "mixed CRLF and LF";
        return has_crlf_ ? "CRLF" : "";
    }

    void add_to_line(std::string_view part) {
        const std::uint64_t before = std::exchange(line_size_, line_size_ + part.size());
        if (column_) {
            if (*column_ > line_size_ || line_.size() > room_) return;
            part.remove_prefix(static_cast<std::size_t>(std::max(*column_ - 1, before) - before));
        }
        line_ += part;
        if (!column_ && line_.size() > 2 * max_output_bytes)
            line_.erase(long_line, line_.size() - 2 * long_line);
    }

    void end_line(bool has_newline) {
        const bool is_crlf = has_newline && ends_with(line_, "\r");
        if (is_crlf) {
            line_.pop_back();
            --line_size_;
        }
        Row row;
        row.whole.reserve(std::min(line_.size(), room_) + 24);
        row.whole.append("\n").append(std::to_string(first_ + rows_.size())).append(": ");
        if (column_) {
            line_ = part_of_line(row.whole);
            line_size_ = line_.size();
        }
        const auto mended = [&](std::string text) {
            const std::size_t size = text.size();
            text = mend_utf8(std::move(text));
            has_stray_bytes_ = has_stray_bytes_ || text.size() != size;
            return text;
        };
        if (line_size_ > std::min(long_line, room_ / 3) && !column_)
            row.shortened = mended(row.whole + shortened_line(line_, line_size_ - line_.size()));
        if (line_size_ <= room_) {
            row.whole += line_;
            row.whole = mended(std::move(row.whole));
        } else {
            row.whole.clear();
        }
        least_size_ += (row.shortened.empty() ? row.whole : row.shortened).size();
        if (least_size_ <= room_) {
            whole_size_ += row.whole.empty() ? line_size_ : row.whole.size();
            if (is_crlf) has_crlf_ = true;
            if (has_newline && !is_crlf) has_lf_ = true;
            rows_.push_back(std::move(row));
        }
        full_ = least_size_ > room_ || rows_.size() == limit_;
        line_.clear();
        line_size_ = 0;
    }

    // As much of the line as fits, from the column on.
    std::string part_of_line(const std::string& label) {
        if (*column_ > std::max<std::uint64_t>(line_size_, 1)) {
            reject("column ", *column_, " is past the end of line ", first_, " (", line_size_, " bytes)");
        }
        const std::size_t room = room_ - label.size();
        std::string_view part = first_bytes(line_, room);
        if (mend_utf8(std::string(part)).size() > room) part = first_bytes(line_, room / 3);
        if (part.size() < line_.size()) next_column_ = *column_ + part.size();
        return std::string(part);
    }

    const std::uint64_t first_;
    const std::uint64_t limit_;
    const std::optional<std::uint64_t> column_;
    const std::size_t room_;
    std::uint64_t ended_lines_ = 0;
    std::uint64_t whole_lines_ = 0;
    bool in_line_ = false;
    bool full_ = false;

    std::string line_;  // without its middle, or with a column without its start and end
    std::uint64_t line_size_ = 0;
    std::vector<Row> rows_;
    std::size_t least_size_ = 0;  // of the rows, with long lines shortened
    std::uint64_t whole_size_ = 0;
    std::uint64_t next_column_ = 0;  // if the line goes on
    bool has_crlf_ = false;
    bool has_lf_ = false;
    bool has_stray_bytes_ = false;
};

}  // namespace mini_agent::detail
