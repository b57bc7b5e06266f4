// One program for all targets, as each build takes minutes. FUZZ_TARGET chooses.
#include "acp.hpp"
#include "framing.hpp"
#include "journal.hpp"
#include "options.hpp"
#include "params.hpp"
#include "reply.hpp"
#include "session.hpp"

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
    static const auto target = std::map<std::string, void (*)(std::string_view)>{
        {"acp", fuzz_acp},         {"framing", fuzz_framing}, {"journal", fuzz_journal},
        {"options", fuzz_options}, {"params", fuzz_params},   {"reply", fuzz_reply},
        {"session", fuzz_session}}.at(ma::detail::environment_variable("FUZZ_TARGET"));
    target({data, size});
    return 0;
}
