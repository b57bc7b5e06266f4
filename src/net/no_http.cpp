// What takes the place of our own transport in a build without it.
#include "net/transport.hpp"

mini_agent::Transport mini_agent::http_transport(HttpOptions /*options*/) {
    return [](const HttpRequest&, HttpReceiver&, const CancelToken&) {
        Error error{ErrorKind::invalid_argument,
                    "There is no transport, as this build has MINI_AGENT_NO_HTTP"};
        error.hint = "set `transport` in the provider's options";
        return error;
    };
}
