#include "provider/provider.hpp"

#include "anthropic/reply.hpp"

namespace mini_agent {

Provider::~Provider() = default;

Result<Message> Provider::stream(const Request& request, const EventSink& on_event,
                                 const CancelToken& cancel) {
    Result<Message> reply = complete(request, cancel);
    if (reply) detail::announce(*reply, on_event);
    return reply;
}

Result<Message> Provider::summarize(const Request& request, const EventSink& on_event,
                                    const CancelToken& cancel) {
    return stream(request, on_event, cancel);
}

}  // namespace mini_agent
