// A view says what a request leaves out of the context. docs/recovery.md has the table of views, and
// docs/sessions.md their form. Everything here is a pure function.
#pragma once

#include <set>
#include "agent/transcript.hpp"
#include "core/access.hpp"
#include "core/blocks.hpp"
#include "core/json.hpp"
#include "core/message.hpp"

namespace mini_agent::detail {

// A list of cuts, each of them [kind, from, to] with positions in the context. Null leaves nothing out.
using View = Json;

// How much a view leaves out. Each includes those before it.
enum class Depth { nothing, attachments, thinking, anything };

struct Row {
    View view;
    Depth depth;  // of what the row has added
};

// Where the messages begin that follow the newest reply.
inline std::size_t first_unseen(const Messages& context) {
    std::size_t first = context.size();
    while (first > 0 && context[first - 1].role == Role::user) --first;
    return first;
}

// Whether the message is from the user's side, and holds no results.
inline bool is_prompt(const Message& message) {
    return message.role == Role::user && blocks_of<ToolResultBlock>(message).empty();
}

struct Cut {
    // In the order in which they are applied.
    enum Kind { block, attachments, results, new_results, prompts, thinking, all, all_but_words, kinds };

    Kind kind;
    // The messages from `from` up to `to`, with two exceptions. For `block`, these are the positions of a
    // message and of one of its blocks. The last two kinds start at 0, and `from` is the prompt that they
    // keep.
    std::size_t from, to;
};

// For each kind, its name in a session and its loss.
static constexpr std::pair<const char*, const char*> cut_words[Cut::kinds] = {
    {"block", "some images or documents"},
    {"attachments", "some images or documents"},
    {"results", "older results"},
    {"new_results", "the results that the server refused"},
    {"prompts", "earlier prompts that got no answer"},
    {"thinking", "its earlier thinking"},
    {"all", "anything before the newest prompt"},
    {"all_but_words", "anything older than the newest turn, apart from the user's words"}};

// A view may come from a file, so what is not understood is passed over.
static std::vector<Cut> cuts_of(const View& view) {
    std::vector<Cut> cuts;
    for (int kind = 0; kind < Cut::kinds; ++kind) {
        for (const Json& cut : view) {
            if (cut.is_array() && cut.size() == 3 && cut[0] == cut_words[kind].first &&
                cut[1].is_number_unsigned() && cut[2].is_number_unsigned()) {
                cuts.push_back({static_cast<Cut::Kind>(kind), cut[1], cut[2]});
            }
        }
    }
    return cuts;
}

static void add_cut(View& view, const Cut& cut) {
    view.push_back(Json::array({cut_words[cut.kind].first, cut.from, cut.to}));
}

// Adds the cut, and drops those that it makes needless.
static View with_cut(const View& view, const Cut& added) {
    View wider;
    for (const Cut& cut : cuts_of(view)) {
        const bool is_covered = added.kind >= Cut::all ? cut.kind >= added.kind
                                                       : cut.kind == added.kind && cut.kind != Cut::block &&
                                                             cut.from >= added.from && cut.to <= added.to;
        if (!is_covered) add_cut(wider, cut);
    }
    add_cut(wider, added);
    return wider;
}

static Block note_on(const std::string& what) {
    return TextBlock{concat("[", what, " left out, as the server would not take it.]")};
}

static void hide_attachment(Block& block, Role role) {
    if (!is_attachment(block)) return;
    const Block note = note_on(has_image(block) ? "An image is" : "An attachment is");
    if (const auto* result = block.get_if<ToolResultBlock>()) {
        const std::string text = result->content + "\n" + note.get_if<TextBlock>()->text;
        block = ToolResultBlock{result->tool_use_id, text, result->is_error};
    } else {
        block = role == Role::user ? note : TextBlock{""};  // blank text is not sent
    }
}

static void hide_result(Block& block) {
    const auto* result = block.get_if<ToolResultBlock>();
    if (!result) return;
    const char* note = "[The result is left out, as the server would not take the request with it.]";
    block = ToolResultBlock{result->tool_use_id, note, result->is_error};
}

static void make_calls_text(Message& message) {
    std::vector<Block> blocks;
    for (const Block& block : message.content) {
        if (const auto* call = block.get_if<ToolUseBlock>()) {
            blocks.emplace_back(
                TextBlock{concat("I called the tool ", call->name, " with ", dump_json(call->input), ".")});
        } else if (const auto* result = block.get_if<ToolResultBlock>()) {
            const char* heading = result->is_error ? "[The call failed]\n" : "[The call's result]\n";
            blocks.emplace_back(TextBlock{heading + result->content});
            blocks.insert(blocks.end(), result->images.begin(), result->images.end());
        } else if (!is_thinking(block)) {
            blocks.push_back(block);
        }
    }
    message.content = std::move(blocks);
}

// Leaves only messages from the user's side, which the server gets as one.
static void collapse(Messages& shown, const Messages& context, const Cut& cut, std::size_t end) {
    constexpr std::size_t bytes_of_words = 8000;
    const bool keeps_words = cut.kind == Cut::all_but_words;
    std::size_t newest_reply = end - 1;
    while (newest_reply > 0 && context[newest_reply].role == Role::user) --newest_reply;
    Messages words;
    for (std::size_t i = 0; i < end; ++i) {
        const bool prompt = is_prompt(context[i]);
        const bool stays = prompt ? i >= cut.from : keeps_words && i >= newest_reply;
        if (keeps_words && prompt && !stays) words.push_back(shown[i]);
        if (keeps_words && stays) shown[i] = {Role::user, {TextBlock{transcript({shown[i]})}}};
        if (!stays) shown[i] = {};
        // If the prompt has been summarised, the summary stands for it, without what is carried beside that.
        if (!keeps_words && stays && i == 0 && context[i].author == Author::library &&
            !shown[i].content.empty())
            shown[i].content = {shown[i].content[0]};
    }
    std::string before = "[The conversation is left out, as the server would not take it.";
    if (cut.from < newest_reply) {
        before += " You have begun the work that the newest prompt asks for, so check what is done already.";
    }
    before += words.empty() ? "]\n\n" : " The user said:]\n" + transcript(words, bytes_of_words);
    shown[0].content.insert(shown[0].content.begin(), TextBlock{std::move(before)});
}

// Each message keeps its position, though it may be left empty.
static Messages apply_cuts(const View& view, const Messages& context) {
    Messages shown = context;
    for (const Cut& cut : cuts_of(view)) {
        const std::size_t end = std::min(cut.to, shown.size());
        if (cut.kind == Cut::block && cut.from < shown.size() && cut.to < shown[cut.from].content.size())
            hide_attachment(shown[cut.from].content[cut.to], shown[cut.from].role);
        if (cut.kind >= Cut::all && end > 0) collapse(shown, context, cut, end);
        for (std::size_t i = cut.from; i < end && cut.kind != Cut::block; ++i) {
            for (Block& block : shown[i].content) {
                if (cut.kind == Cut::attachments) hide_attachment(block, shown[i].role);
                if (cut.kind == Cut::results || cut.kind == Cut::new_results) hide_result(block);
            }
            if (cut.kind == Cut::prompts && is_prompt(context[i]))
                shown[i].content = {note_on("A prompt is")};
            if (cut.kind == Cut::thinking) make_calls_text(shown[i]);
        }
    }
    return shown;
}

inline View view_of_newest_reply(const Messages& context) {
    const std::size_t seen = first_unseen(context);
    if (seen == 0) return nullptr;
    // In a damaged file, it may reach past the messages that it was made for.
    for (const Cut& cut : cuts_of(context[seen - 1].view)) {
        if (cut.kind != Cut::block && cut.to >= seen) return nullptr;
    }
    return context[seen - 1].view;
}

// What the model is sent under `view`; nothing if that is the context as it stands. Messages that are added
// later do not change it, so the prompt cache and thinking signatures hold.
inline std::optional<Messages> shown_under(const View& view, const Messages& context) {
    const auto has_view = [](const Message& message) { return !message.view.is_null(); };
    if (view.is_null() && !any_of(context, has_view)) return std::nullopt;
    Messages shown;
    for (Message& message : apply_cuts(view, context)) {
        // A signature, a count of tokens and a citation hold only after the messages that their request had.
        const bool is_foreign = message.view != view;
        if (is_foreign) outdate(message);
        for (Block& block : message.content) {
            const auto* text = block.get_if<TextBlock>();
            if (is_foreign && text && !text->citations.empty()) block = TextBlock{text->text};
        }
        message.view = nullptr;
        if (!message.content.empty()) shown.push_back(std::move(message));
    }
    return shown;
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
    for (const Cut& cut : cuts_of(view)) {
        depth = std::max(depth, cut.kind <= Cut::attachments ? Depth::attachments
                                : cut.kind == Cut::thinking  ? Depth::thinking
                                                             : Depth::anything);
    }
    return depth;
}

static std::size_t fingerprint(const View& view, const Messages& context) {
    std::string text;
    for (const Message& message : apply_cuts(view, context))
        append_json(text, blocks_to_json(message.content));
    return std::hash<std::string>()(text);
}

static std::vector<Cut> cuts_for(const std::vector<Block>& blamed, const Messages& context) {
    std::set<const void*> wanted;
    for (const Block& block : blamed) wanted.insert(Access::identity(block));
    std::vector<Cut> cuts;
    for (std::size_t m = 0; m < context.size(); ++m) {
        for (std::size_t b = 0; b < context[m].content.size(); ++b) {
            if (wanted.count(Access::identity(context[m].content[b])) != 0)
                cuts.push_back({Cut::block, m, b});
        }
    }
    return cuts;
}

// `base` with one row of the table added, for each row that changes something, from the least loss to the
// most. `blamed` are the blocks that the server points at.
inline std::vector<Row> rows_for(const View& base, const Messages& context,
                                 const std::vector<Block>& blamed) {
    const std::size_t seen = first_unseen(context);
    const std::size_t end = context.size();
    // Steering and the host's text belong to the prompt before them.
    std::size_t prompt = end - 1;
    while (prompt > 0 && (!is_prompt(context[prompt]) || context[prompt].author != Author::user)) --prompt;
    const Cut older_results{Cut::results, 0, seen};
    const Cut new_results{Cut::new_results, seen, end};
    const Cut unanswered{Cut::prompts, seen, prompt};
    const Cut thinking{Cut::thinking, 0, end};
    const std::vector<Cut> table[] = {cuts_for(blamed, context),
                                      {{Cut::attachments, 0, seen}},
                                      {{Cut::attachments, seen, end}},
                                      {{Cut::attachments, 0, end}},
                                      {older_results},
                                      {new_results, unanswered},
                                      {thinking},
                                      {older_results, new_results, unanswered, thinking},
                                      {{Cut::all_but_words, prompt, end}},
                                      {{Cut::all, prompt, end}},
                                      {{Cut::all, prompt, end}, {Cut::attachments, 0, end}}};

    const std::size_t of_base = fingerprint(base, context);
    std::vector<std::size_t> known = {of_base};
    std::vector<Row> rows;
    for (const std::vector<Cut>& cuts : table) {
        View view = base, added;
        std::size_t print = of_base;
        for (const Cut& cut : cuts) {
            // Before the first reply there is no conversation to leave out.
            if (cut.kind >= Cut::all && seen == 0 && prompt == 0) continue;
            View next = with_cut(view, cut);
            const std::size_t before = std::exchange(print, fingerprint(next, context));
            if (print == before) continue;
            view = std::move(next);
            add_cut(added, cut);
        }
        if (any_of(known, [&](std::size_t other) { return other == print; })) continue;
        known.push_back(print);
        rows.push_back({std::move(view), depth_of(added)});
    }
    return rows;
}

// What the model does not see, in words for the user.
inline Strings losses_of(const View& view) {
    Strings losses;
    for (const Cut& cut : cuts_of(view)) losses.emplace_back(cut_words[cut.kind].second);
    return losses;
}

}  // namespace mini_agent::detail
