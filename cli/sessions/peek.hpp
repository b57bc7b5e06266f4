// A look at the start of a session's file, which is quick however long that is.
#pragma once

#include <fstream>

#include "../text/text.hpp"

class StartOfFile : public ma::SessionStore {
public:
    explicit StartOfFile(const std::filesystem::path& path) {
        std::error_code error;
        if (std::filesystem::is_regular_file(path, error)) file_.open(path, std::ios::binary);
    }

    ma::Result<> load(const std::function<void(std::string_view)>& take) override {
        if (!file_.is_open()) return ma::Error{ma::ErrorKind::file, "Cannot open it"};
        std::string line;
        for (int count = 0; count < 20 && std::getline(file_, line); ++count) {
            // Alone, half an entry would make the file pass for something else.
            const bool is_only_line = count == 0 && file_.eof();
            const bool is_half_written = is_only_line && line[0] == '{' && !ma::parse_json(line);
            if (!is_half_written) take(line);
        }
        return {};
    }

    ma::Result<> append(const Strings& /*lines*/) override { return ma::Error{}; }

private:
    std::ifstream file_;
};

// Fails if the file is no session.
inline ma::Result<ma::Session> start_of_session(const std::filesystem::path& path) {
    return ma::Session::open(std::make_unique<StartOfFile>(path));
}
