// Finding a program, and giving it its arguments and environment.
#pragma once

#include "os/environment.hpp"
#include "os/process.hpp"
#include "os/windows/system.hpp"

namespace mini_agent::detail {

// Empty if there is none. Unlike the system, it does not look in the working directory, where a cloned
// project could have put a git.exe.
inline fs::path find_program(const std::string& name) {
    fs::path file = to_path(to_path(name).has_extension() ? name : name + ".exe");
    if (file.has_parent_path()) return file;
    const std::string folders = replace_all(environment_variable("PATH"), "\"", "");
    for (const std::string_view folder : split(folders, ";")) {
        fs::path path = to_path(folder) / file;
        if (path.is_absolute() && ::GetFileAttributesW(path.c_str()) != INVALID_FILE_ATTRIBUTES) return path;
    }
    return {};
}

// So that the C runtime splits it off as it is: backslashes are doubled only before a quote.
static std::string quoted_argument(const std::string& word) {
    if (!word.empty() && word.find_first_of(" \t\n\v\"") == npos) return word;
    std::string text = "\"";
    std::size_t backslashes = 0;
    for (const char c : word) {
        if (c == '"') text.append(backslashes + 1, '\\');
        backslashes = c == '\\' ? backslashes + 1 : 0;
        text += c;
    }
    return text.append(backslashes, '\\') + '"';
}

inline std::wstring command_line(const Command& command) {
    std::string line;
    for (const std::string& word : command.argv) line += (line.empty() ? "" : " ") + quoted_argument(word);
    return to_wide(line + command.verbatim);
}

inline std::wstring environment_block(const Command& command) {
    std::vector<std::wstring> variables;
    variables.reserve(command.environment.size());
    for (const std::string& variable : command.environment) variables.push_back(to_wide(variable));
    std::stable_sort(variables.begin(), variables.end(), [](const std::wstring& a, const std::wstring& b) {
        return ::CompareStringOrdinal(a.c_str(), static_cast<int>(a.find(L'=')), b.c_str(),
                                      static_cast<int>(b.find(L'=')), TRUE) == CSTR_LESS_THAN;
    });
    std::wstring block;
    for (const std::wstring& variable : variables) block += variable + L'\0';
    return block + L'\0';
}

}  // namespace mini_agent::detail
