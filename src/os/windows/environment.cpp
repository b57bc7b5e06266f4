#include "os/environment.hpp"

#include "os/windows/system.hpp"

namespace mini_agent::detail {

std::string environment_variable(const std::string& name) {
    return to_utf8(wide_result([wide = to_wide(name)](wchar_t* text, DWORD size) {
        return ::GetEnvironmentVariableW(wide.c_str(), text, size);
    }));
}

std::string variable_name(const std::string& variable) {
    std::string name = variable.substr(0, variable.find('='));
    for (char& c : name) c = c >= 'a' && c <= 'z' ? static_cast<char>(c - 'a' + 'A') : c;
    return name;
}

Strings environment_variables() {
    const std::unique_ptr<wchar_t, decltype(&::FreeEnvironmentStringsW)> block(::GetEnvironmentStringsW(),
                                                                               ::FreeEnvironmentStringsW);
    Strings all;
    for (const wchar_t* entry = block.get(); entry && *entry != L'\0'; entry += std::wcslen(entry) + 1) {
        if (*entry != L'=') all.push_back(to_utf8(entry));  // those are the drives' current folders
    }
    return all;
}

std::string home_directory() { return environment_variable("USERPROFILE"); }

fs::path temporary_directory() {
    return wide_result([](wchar_t* text, DWORD size) { return ::GetTempPathW(size, text); });
}

std::string platform_name() {
    SYSTEM_INFO system{};
    ::GetNativeSystemInfo(&system);
    const WORD kind = system.wProcessorArchitecture;
    return concat("Windows ", kind == PROCESSOR_ARCHITECTURE_AMD64   ? "x86_64"
                              : kind == PROCESSOR_ARCHITECTURE_INTEL ? "x86"
                                                                     : "arm64");
}

}  // namespace mini_agent::detail
