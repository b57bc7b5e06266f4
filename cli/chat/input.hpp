// The first prompt, from the argument, standard input and --file.
#pragma once

#include <fstream>

#include "../options/flags.hpp"

inline constexpr std::size_t max_input = std::size_t{32} << 20;

inline std::string read_standard_input() {
    std::string bytes;
    std::vector<char> buffer(65536);
    for (std::ptrdiff_t count = 0; (count = read_some(0, buffer.data(), buffer.size())) != 0;) {
        if (count < 0) quit(2, "Cannot read standard input: " + std::generic_category().message(errno));
        bytes.append(buffer.data(), static_cast<std::size_t>(count));
        if (bytes.size() > max_input) quit(2, "Standard input is too large: over 32 MiB");
    }
    return bytes;
}

// It may also be a pipe, as in --file <(git diff).
inline std::string read_file(const std::string& path) {
    std::ifstream file(to_path(path), std::ios::binary);
    std::string bytes;
    for (std::vector<char> buffer(65536); file;) {
        file.read(buffer.data(), static_cast<std::streamsize>(buffer.size()));
        bytes.append(buffer.data(), static_cast<std::size_t>(file.gcount()));
        if (bytes.size() > max_input) quit(2, path + " is too large to attach: over 32 MiB");
    }
    std::error_code error;
    if (std::filesystem::is_directory(to_path(path), error)) quit(2, path + " is a folder, not a file");
    if (!file.eof()) quit(2, "Cannot read " + path + ": " + std::generic_category().message(errno));
    return bytes;
}

inline ma::Block attached(const std::string& name, const std::string& bytes) {
    const ma::Result<ma::Block> block = ma::attachment(name, bytes);
    if (!block) quit(block.error().kind == ma::ErrorKind::file ? 2 : 1, block.error().message);
    const auto* text = block->get_if<ma::TextBlock>();
    const auto has_mark = [](const std::string& in) { return in.find("\xEF\xBF\xBD") != std::string::npos; };
    if (text && has_mark(text->text) && !has_mark(bytes))
        warn(name + " is not all UTF-8, and the model sees U+FFFD for the rest");
    return *block;
}

// Completes flags.prompt, and returns the blocks that go with it.
inline std::vector<ma::Block> gather_input(Flags& flags) {
    std::vector<ma::Block> blocks;
    blocks.reserve(flags.files.size());
    std::size_t total = 0;
    const auto counted = [&](std::string bytes) {
        total += bytes.size();
        if (total > max_input) quit(2, "The inputs are too large: over 32 MiB together");
        return bytes;
    };
    for (const std::string& path : flags.files) blocks.push_back(attached(path, counted(read_file(path))));
    if (flags.reads_input) {
        const std::string input = counted(read_standard_input());
        const bool is_plain = input.find('\0') == std::string::npos && input.rfind("%PDF-", 0) != 0;
        if (!flags.prompt && !is_plain && ma::attachment("", input)) flags.prompt = "Respond to this input.";
        if (!flags.prompt) {
            if (!is_plain) warn("Standard input is binary, and is sent as text");
            flags.prompt = input;
        } else if (is_blank(input)) {
            warn("Standard input is empty");
        } else {
            blocks.push_back(attached("standard input", input));
        }
    }
    if (!flags.prompt && !flags.interactive && !blocks.empty()) flags.prompt = "Describe what is attached.";
    if (flags.prompt && is_blank(*flags.prompt)) quit(2, "The prompt is empty");
    return blocks;
}
