// The messages that the model is shown under a view. Everything here is a pure function.
#pragma once

#include "agent/transcript.hpp"
#include "agent/view.hpp"

namespace mini_agent::detail {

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

// Applies a cut for which is_range() holds to one message. `original` is that message in the context.
static void cut_message(Cut::Kind kind, const Message& original, Message& shown) {
    if (kind == Cut::attachments) {
        for (Block& block : shown.content) hide_attachment(block, shown.role);
    } else if (kind == Cut::results || kind == Cut::new_results) {
        for (Block& block : shown.content) hide_result(block);
    } else if (kind == Cut::thinking) {
        make_calls_text(shown);
    } else if (kind == Cut::prompts && is_prompt(original)) {
        shown.content = {note_on("A prompt is")};
    }
}

// Leaves the prompts from `first_prompt` on.
static void keep_only_prompts(Messages& shown, const Messages& context, std::size_t first_prompt,
                              std::size_t end) {
    for (std::size_t i = 0; i < end; ++i) {
        if (i < first_prompt || !is_prompt(context[i])) shown[i] = {};
    }
    // If the prompt has been summarised, the summary stands for it, without what is carried beside that.
    std::vector<Block>& first = shown[0].content;
    if (context[0].author == Author::library && !first.empty()) first.erase(first.begin() + 1, first.end());
}

// Leaves those prompts and the newest turn, as text. Returns the earlier prompts.
static Messages keep_only_newest(Messages& shown, const Messages& context, std::size_t first_prompt,
                                 std::size_t newest_reply, std::size_t end) {
    Messages earlier_prompts;
    for (std::size_t i = 0; i < end; ++i) {
        const std::size_t first_kept = is_prompt(context[i]) ? first_prompt : newest_reply;
        if (i >= first_kept) {
            shown[i] = {Role::user, {TextBlock{transcript({shown[i]})}}};
            continue;
        }
        if (is_prompt(context[i])) earlier_prompts.push_back(shown[i]);
        shown[i] = {};
    }
    return earlier_prompts;
}

// Leaves only messages from the user's side, which the server gets as one.
static void collapse(Messages& shown, const Messages& context, const Cut& cut) {
    constexpr std::size_t bytes_of_words = 8000;
    const std::size_t end = std::min(cut.to, shown.size());
    if (end == 0) return;
    std::size_t newest_reply = end - 1;
    while (newest_reply > 0 && context[newest_reply].role == Role::user) --newest_reply;

    Messages earlier_prompts;
    if (cut.kind == Cut::all) {
        keep_only_prompts(shown, context, cut.from, end);
    } else {
        earlier_prompts = keep_only_newest(shown, context, cut.from, newest_reply, end);
    }
    std::string notice = "[The conversation is left out, as the server would not take it.";
    if (cut.from < newest_reply)
        notice += " You have begun the work that the newest prompt asks for, so check what is done already.";
    notice += earlier_prompts.empty() ? "]\n\n"
                                      : " The user said:]\n" + transcript(earlier_prompts, bytes_of_words);
    shown[0].content.insert(shown[0].content.begin(), TextBlock{std::move(notice)});
}

// Each message keeps its index, though it may be left empty.
inline Messages apply_cuts(const View& view, const Messages& context) {
    Messages shown = context;
    for (const Cut& cut : cuts_of(view)) {
        if (cut.collapses()) {
            collapse(shown, context, cut);
        } else if (cut.is_range()) {
            for (std::size_t i = cut.from; i < std::min(cut.to, shown.size()); ++i)
                cut_message(cut.kind, context[i], shown[i]);
        } else if (cut.from < shown.size() && cut.to < shown[cut.from].content.size()) {
            hide_attachment(shown[cut.from].content[cut.to], shown[cut.from].role);
        }
    }
    return shown;
}

// A signature, a count of tokens and a citation hold only after the messages that their request had.
static void drop_what_rests_on_its_request(Message& message) {
    outdate(message);
    for (Block& block : message.content) {
        const auto* text = block.get_if<TextBlock>();
        if (text && !text->citations.empty()) block = TextBlock{text->text};
    }
}

// What the model is sent under `view`. Messages that are added later do not change it, so the prompt cache
// and thinking signatures hold.
inline Messages shown_under(const View& view, const Messages& context) {
    Messages shown;
    for (Message& message : apply_cuts(view, context)) {
        if (message.view != view) drop_what_rests_on_its_request(message);
        message.view = nullptr;
        if (!message.content.empty()) shown.push_back(std::move(message));
    }
    return shown;
}

// If so, the context can be sent without the copy that shown_under() would make.
inline bool is_shown_as_it_is(const View& view, const Messages& context) {
    return view.is_null() && all_of(context, [](const Message& message) { return message.view.is_null(); });
}

}  // namespace mini_agent::detail
