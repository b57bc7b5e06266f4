#include "os/environment.hpp"
#include "os/posix/system.hpp"

#include <sys/utsname.h>
#ifdef __APPLE__
#include <crt_externs.h>
#endif

namespace mini_agent::detail {

std::string environment_variable(const std::string& name) {
    const char* value = std::getenv(name.c_str());
    return value ? value : "";
}

Strings environment_variables() {
#ifdef __APPLE__
    char** entry = *_NSGetEnviron();
#else
    char** entry = environ;
#endif
    Strings all;
    for (; entry && *entry; ++entry) all.emplace_back(*entry);
    return all;
}

std::string variable_name(const std::string& variable) { return variable.substr(0, variable.find('=')); }

std::string home_directory() { return environment_variable("HOME"); }

fs::path temporary_directory() {
    const std::string named = environment_variable("TMPDIR");
    return named.empty() ? "/tmp" : named;
}

std::string platform_name() {
    utsname names{};
    ::uname(&names);
    return concat(names.sysname, " ", names.machine);
}

}  // namespace mini_agent::detail
