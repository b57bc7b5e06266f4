// A view says what a request leaves out of the context. It is a list of cuts. shown.hpp applies it, and
// rows.hpp has the views that recovery tries.
#pragma once

#include "core/blocks.hpp"
#include "core/json.hpp"
#include "core/text.hpp"

namespace mini_agent::detail {

// As Message::view has it: a list of [kind, from, to], or null to leave nothing out.
using View = Json;

// How much a view leaves out. Each includes those before it.
enum class Depth { nothing, attachments, thinking, anything };

struct Cut {
    // In the order in which they are applied.
    enum Kind { block, attachments, results, new_results, prompts, thinking, all, all_but_words, kinds };

    // For these two, the messages from the first up to `to` become one, and `from` is the prompt that stays.
    bool collapses() const { return kind == all || kind == all_but_words; }
    // For `block`, `from` is the index of a message, and `to` that of one of its blocks. All other kinds are
    // about the messages from `from` up to `to`.
    bool is_range() const { return kind != block && !collapses(); }

    Kind kind;
    std::size_t from;
    std::size_t to;
};

struct CutKind {
    const char* name;  // in a session
    Depth depth;
    const char* loss;  // what the model does not see, in words for the user
};

static constexpr CutKind cut_kinds[Cut::kinds] = {
    {"block", Depth::attachments, "some images or documents"},
    {"attachments", Depth::attachments, "some images or documents"},
    {"results", Depth::anything, "older results"},
    {"new_results", Depth::anything, "the results that the server refused"},
    {"prompts", Depth::anything, "earlier prompts that got no answer"},
    {"thinking", Depth::thinking, "its earlier thinking"},
    {"all", Depth::anything, "anything before the newest prompt"},
    {"all_but_words", Depth::anything, "anything older than the newest turn, apart from the user's words"}};

static bool is_well_formed_cut(const Json& cut) {
    return cut.is_array() && cut.size() == 3 && cut[1].is_number_unsigned() && cut[2].is_number_unsigned();
}

// In the order of their kinds. A view may come from a file, so what is not understood is passed over.
inline std::vector<Cut> cuts_of(const View& view) {
    std::vector<Cut> cuts;
    for (int kind = 0; kind < Cut::kinds; ++kind) {
        for (const Json& cut : view) {
            if (is_well_formed_cut(cut) && cut[0] == cut_kinds[kind].name)
                cuts.push_back({static_cast<Cut::Kind>(kind), cut[1], cut[2]});
        }
    }
    return cuts;
}

static void add_cut(View& view, const Cut& cut) {
    view.push_back(Json::array({cut_kinds[cut.kind].name, cut.from, cut.to}));
}

static bool is_made_needless(const Cut& old, const Cut& added) {
    if (added.collapses()) return old.kind >= added.kind;
    const bool lies_within = old.from >= added.from && old.to <= added.to;
    return old.is_range() && old.kind == added.kind && lies_within;
}

inline View with_cut(const View& view, const Cut& added) {
    View wider;
    for (const Cut& old : cuts_of(view)) {
        if (!is_made_needless(old, added)) add_cut(wider, old);
    }
    add_cut(wider, added);
    return wider;
}

// The part of `view` that has kept things from the model since they came.
inline View never_shown(const View& view) {
    View part;
    for (const Cut& cut : cuts_of(view)) {
        if (cut.kind == Cut::new_results || cut.kind == Cut::prompts) add_cut(part, cut);
    }
    return part;
}

inline Depth depth_of(const View& view) {
    Depth depth = Depth::nothing;
    for (const Cut& cut : cuts_of(view)) depth = std::max(depth, cut_kinds[cut.kind].depth);
    return depth;
}

inline View view_of_newest_reply(const Messages& context) {
    const std::size_t after_reply = first_unseen(context);
    if (after_reply == 0) return nullptr;
    const View& view = context[after_reply - 1].view;
    // In a damaged file, it may reach past the messages that it was made for.
    const auto reaches_too_far = [&](const Cut& cut) {
        return cut.kind != Cut::block && cut.to >= after_reply;
    };
    if (any_of(cuts_of(view), reaches_too_far)) return nullptr;
    return view;
}

}  // namespace mini_agent::detail
