// The session loader: any file is refused, or gives a context that can be sent, cut and appended to.
#pragma once

#include "require.hpp"

inline ma::Result<ma::detail::Tree> load(std::string_view bytes, ma::detail::FileEnd& end) {
    struct Store : ma::SessionStore {
        ma::Result<> load(const std::function<void(std::string_view)>& take) override {
            end = ma::detail::split_lines([&] { return std::string(std::exchange(bytes, {})); }, take);
            return {};
        }
        ma::Result<> append(const std::vector<std::string>& /*lines*/) override { return ma::Error{}; }
        std::string_view bytes;
        ma::detail::FileEnd end;
    } store;
    store.bytes = bytes;
    auto tree = ma::detail::guarded([&] { return ma::detail::SessionLoader::load(store, "file").tree; });
    end = store.end;
    return tree;
}

inline void fuzz_session(std::string_view input) {
    ma::detail::FileEnd end;
    const auto loaded = load(input, end);
    if (!loaded) return require(loaded.error().kind == ma::ErrorKind::file);
    const std::vector<ma::Message>& context = loaded->branch().context();
    require_sendable(context);
    require(ma::detail::count_to_summarise(context, {2, 20, 50}) <= context.size());
    ma::detail::transcript(context, 600);
    for (std::size_t at = 1; at <= loaded->size(); ++at) ma::detail::preview(*loaded->handle(at).get());

    const std::string next = R"({"id":"next","type":"user","data":{"content":"x"}})";
    const auto grown =
        load(std::string(input.substr(0, end.offset)) + (end.needs_newline ? "\n" : "") + next, end);
    require(grown && grown->branch().context().size() == context.size() + 1);
}
