// How many tokens a request holds.
#pragma once

#include "provider/provider.hpp"

namespace mini_agent::detail {

// A quarter of the bytes, and 1,600 for each image or PDF.
std::int64_t estimate_tokens(const Message& message);
std::int64_t estimate_tokens(const std::vector<Message>& messages, std::size_t begin, std::size_t end);

// The size of the request that got this reply, as the server has reported it; 0 if it has not, or if that
// request had a view.
std::int64_t reported_input(const Message& reply);

// The newest reply's usage plus an estimate of what follows it; without any usage, an estimate of everything.
std::int64_t measure_context(const Request& request);

// Whether the usage of `reply` shows that the server has read only a part of `messages`.
bool was_cut_by_server(const std::vector<Message>& messages, const Message& reply);

}  // namespace mini_agent::detail
