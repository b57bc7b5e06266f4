// The first prompt, from the argument, standard input and --file.
#pragma once

#include <fstream>

#include "../options/options.hpp"
#include "../terminal/screen.hpp"

struct FirstInput {
    std::optional<std::string> prompt;
    std::vector<ma::Block> attachments;
};

class InputReader {
public:
    static FirstInput read(const Options& options) {
        InputReader reader;
        reader.input_.prompt = options.prompt;
        for (const std::string& path : options.attached_files) reader.attach(path, reader.read_file(path));
        if (options.reads_input) reader.take_standard_input();
        if (reader.input_.prompt && is_blank(*reader.input_.prompt)) fail_usage("The prompt is empty");
        return std::move(reader.input_);
    }

private:
    static constexpr std::size_t max_size = std::size_t{32} << 20;

    // It may also be a pipe, as in --file <(git diff).
    std::string read_file(const std::string& path) {
        std::ifstream file(to_path(path), std::ios::binary);
        std::string bytes;
        std::vector<char> buffer(65536);
        while (file) {
            file.read(buffer.data(), static_cast<std::streamsize>(buffer.size()));
            bytes.append(buffer.data(), static_cast<std::size_t>(file.gcount()));
            if (bytes.size() > max_size) fail_usage(path + " is too large to attach: over 32 MiB");
        }
        const std::string cause = std::generic_category().message(errno);
        std::error_code error;
        if (std::filesystem::is_directory(to_path(path), error))
            fail_usage(path + " is a folder, not a file");
        if (!file.eof()) fail_usage("Cannot read " + path + ": " + cause);
        count(bytes);
        return bytes;
    }

    std::string read_standard_input() {
        std::string bytes;
        std::vector<char> buffer(65536);
        while (const std::ptrdiff_t size = read_some(0, buffer.data(), buffer.size())) {
            if (size < 0) fail_usage("Cannot read standard input: " + std::generic_category().message(errno));
            bytes.append(buffer.data(), static_cast<std::size_t>(size));
            if (bytes.size() > max_size) fail_usage("Standard input is too large: over 32 MiB");
        }
        count(bytes);
        return bytes;
    }

    void count(const std::string& bytes) {
        total_size_ += bytes.size();
        if (total_size_ > max_size) fail_usage("The inputs are too large: over 32 MiB together");
    }

    // It is the prompt if there is no other, unless it is an image, a PDF or UTF-16.
    void take_standard_input() {
        const std::string bytes = read_standard_input();
        const bool is_plain = bytes.find('\0') == std::string::npos && !starts_with(bytes, "%PDF-");
        if (!input_.prompt && !is_plain && ma::attachment("", bytes))
            input_.prompt = "Respond to this input.";
        if (!input_.prompt) {
            if (!is_plain) warn("Standard input is binary, and is sent as text");
            input_.prompt = bytes;
        } else if (is_blank(bytes)) {
            warn("Standard input is empty");
        } else {
            attach("standard input", bytes);
        }
    }

    void attach(const std::string& name, const std::string& bytes) {
        const ma::Result<ma::Block> block = ma::attachment(name, bytes);
        if (!block && block.error().kind == ma::ErrorKind::file) fail_usage(block.error().message);
        if (!block) fail(block.error().message);
        const auto has_replacement = [](const std::string& text) {
            return text.find("\xEF\xBF\xBD") != std::string::npos;
        };
        const auto* text = block->get_if<ma::TextBlock>();
        if (text && has_replacement(text->text) && !has_replacement(bytes))
            warn(name + " is not all UTF-8, and the model sees U+FFFD for the rest");
        input_.attachments.push_back(*block);
    }

    FirstInput input_;
    std::size_t total_size_ = 0;
};
