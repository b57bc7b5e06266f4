#include "os/clock.hpp"

#include <ctime>
#include <iomanip>
#include <sstream>

namespace mini_agent::detail {

#ifdef _WIN32
static void split_time(std::time_t time, bool local, std::tm& parts) {
    if (local) {
        ::localtime_s(&parts, &time);
    } else {
        ::gmtime_s(&parts, &time);
    }
}
static std::time_t join_utc_time(std::tm& parts) { return ::_mkgmtime(&parts); }
#else
static void split_time(std::time_t time, bool local, std::tm& parts) {
    if (local) {
        ::localtime_r(&time, &parts);
    } else {
        ::gmtime_r(&time, &parts);
    }
}
static std::time_t join_utc_time(std::tm& parts) { return ::timegm(&parts); }
#endif

static std::string format_time(const char* format, bool local) {
    std::tm parts{};
    split_time(std::time(nullptr), local, parts);
    char text[64];
    return {text, std::strftime(text, sizeof text, format, &parts)};
}

std::string format_utc_time(const char* format) { return format_time(format, false); }
std::string format_local_time(const char* format) { return format_time(format, true); }

std::optional<double> parse_utc_time(const std::string& text, const std::string& format) {
    // Without a mark at the end, get_time() would also take text that stops early.
    std::istringstream in(text + ";");
    in.imbue(std::locale::classic());
    std::tm parts{};
    if (!(in >> std::get_time(&parts, (format + ";").c_str())) || !(in >> std::ws).eof()) return std::nullopt;
    return static_cast<double>(join_utc_time(parts));
}

}  // namespace mini_agent::detail
