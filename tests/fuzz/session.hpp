// The session loader: any file is refused, or gives a context that can be sent, cut and appended to.
#pragma once

#include "require.hpp"

inline ma::Result<ma::detail::LoadedSession> load(std::string_view bytes, ma::detail::FileEnd& end) {
    return ma::detail::guarded([&] {
        ma::detail::SessionLoader loader("file");
        end = ma::detail::split_lines([&] { return std::string(std::exchange(bytes, {})); },
                                      [&](std::string_view line) { loader.take_line(line); });
        return loader.finish();
    });
}

inline void fuzz_session(std::string_view input) {
    ma::detail::FileEnd end;
    const auto loaded = load(input, end);
    if (!loaded) return require(loaded.error().kind == ma::ErrorKind::file);
    const std::vector<ma::Message>& context = loaded->tree.context();
    require_sendable(context);
    ma::detail::transcript(context, ma::detail::choose_cut(context, 2, 50, true), 600);
    for (const ma::SessionEntry& entry : loaded->tree.entries()) ma::detail::preview(entry);

    const std::string next = R"({"id":"next","type":"user","data":{"content":"x"}})";
    const auto grown =
        load(std::string(input.substr(0, end.offset)) + (end.needs_newline ? "\n" : "") + next, end);
    require(grown && grown->tree.context().size() == context.size() + 1);
}
