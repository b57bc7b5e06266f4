#include "agent/reduce.hpp"

#include "agent/context_size.hpp"
#include "agent/transcript.hpp"
#include "core/blocks.hpp"
#include "core/json.hpp"
#include "core/text.hpp"
#include "session/tree.hpp"

namespace mini_agent::detail {

static constexpr const char* result_heading = "[The call's result]\n";
static constexpr const char* failure_heading = "[The call failed]\n";

// Also one that calls_to_text() has made text of.
static bool is_result(const Block& block) {
    const auto* text = block.get_if<TextBlock>();
    if (!text) return block.get_if<ToolResultBlock>() != nullptr;
    return starts_with(text->text, result_heading) || starts_with(text->text, failure_heading);
}

static bool is_prompt(const Message& message) {
    return message.role == Role::user && !any_block(message, is_result);
}

std::size_t first_unanswered(const Messages& messages) {
    std::size_t first = messages.size();
    while (first > 0 && is_prompt(messages[first - 1])) --first;
    return first == 0 && !messages.empty() && summary_in(messages[0]) ? 1 : first;
}

void join_newest_prompts(Messages& messages, std::size_t count) {
    for (count = std::min(count, messages.size() - first_unanswered(messages)); count > 1; --count) {
        const std::vector<Block> blocks = std::move(messages.back().content);
        messages.pop_back();
        messages.back().content.insert(messages.back().content.end(), blocks.begin(), blocks.end());
    }
}

void shorten_unanswered(Messages& messages, std::size_t budget) {
    const std::size_t first = first_unanswered(messages);
    if (first + 1 >= messages.size()) return;
    const auto begin = messages.begin() + static_cast<std::ptrdiff_t>(first);
    const Messages earlier(begin, messages.end() - 1);
    if (budget > 0 && 4 * static_cast<std::size_t>(estimate_tokens(earlier, 0, earlier.size())) <= budget)
        return;
    const std::string text = budget == 0
                                 ? "[Earlier prompts are left out, as the server would not take them.]"
                                 : "[Earlier prompts, shortened as the server would not take them whole]\n" +
                                       transcript(earlier, earlier.size(), budget);
    *begin = {Role::user, {TextBlock{text}}};
    messages.erase(begin + 1, messages.end() - 1);
}

static ToolResultBlock with_content(const ToolResultBlock& result, std::string content) {
    return {result.tool_use_id, std::move(content), result.is_error, {}, result.details};
}

static void drop_attachment(Block& block, Role role) {
    const std::string what = has_image(block) ? "An image" : "An attachment";
    const std::string note = "[" + what + " is left out, as the server would not take it.]";
    if (const auto* result = block.get_if<ToolResultBlock>()) {
        block = with_content(*result, result->content + "\n" + note);
    } else {
        block = TextBlock{role == Role::user ? note : ""};  // blank text is not sent
    }
}

void drop_attachments(Messages& messages,
                      const std::function<bool(std::size_t message, std::size_t block)>& goes) {
    bool sources_gone = false;
    for (std::size_t m = 0; m < messages.size(); ++m) {
        for (std::size_t b = 0; b < messages[m].content.size(); ++b) {
            Block& block = messages[m].content[b];
            const auto* text = block.get_if<TextBlock>();
            if (text && sources_gone && !text->citations.empty()) block = TextBlock{text->text};
            if (!is_attachment(block) || !goes(m, b)) continue;
            sources_gone = sources_gone || !has_image(block);
            drop_attachment(block, messages[m].role);
        }
    }
}

void drop_images(Messages& messages) {
    drop_attachments(messages,
                     [&](std::size_t m, std::size_t b) { return has_image(messages[m].content[b]); });
}

static bool has_bare_calls(const Message& message) {
    return !blocks_of<ToolUseBlock>(message).empty() && !any_block(message, is_thinking);
}

std::size_t count_bare_calls(const Messages& messages) {
    return static_cast<std::size_t>(std::count_if(messages.begin(), messages.end(), has_bare_calls));
}

void calls_to_text(Messages& messages) {
    bool converting = false;
    for (Message& message : messages) {
        if (message.role == Role::assistant) converting = has_bare_calls(message);
        if (!converting) continue;
        std::vector<Block> blocks;
        for (const Block& block : message.content) {
            if (const auto* call = block.get_if<ToolUseBlock>()) {
                blocks.emplace_back(
                    TextBlock{"I called the tool " + call->name + " with " + dump_json(call->input) + "."});
            } else if (const auto* result = block.get_if<ToolResultBlock>()) {
                blocks.emplace_back(
                    TextBlock{(result->is_error ? failure_heading : result_heading) + result->content});
                blocks.insert(blocks.end(), result->images.begin(), result->images.end());
            } else {
                blocks.push_back(block);
            }
        }
        message.content = std::move(blocks);
    }
}

void put_summary(Messages& messages, std::size_t count, const std::string& summary) {
    messages.erase(messages.begin(), messages.begin() + static_cast<std::ptrdiff_t>(count));
    for (Message& message : messages) outdate(message);
    messages.insert(messages.begin(), summary_message(summary));
}

static void shorten_block(Block& block, Role role, std::size_t limit) {
    if (is_attachment(block)) drop_attachment(block, role);
    if (const auto* result = block.get_if<ToolResultBlock>()) {
        block = with_content(*result, shorten(result->content, limit));
    } else if (const auto* call = block.get_if<ToolUseBlock>()) {
        block = ToolUseBlock{call->id, call->name,
                             make_object("shortened_input", shorten(dump_json(call->input), limit))};
    } else if (const auto* text = block.get_if<TextBlock>()) {
        block = TextBlock{shorten(text->text, limit)};
    } else {
        block = TextBlock{""};  // thinking cannot be cut
    }
}

void shorten_largest(Messages& messages, std::size_t budget) {
    constexpr std::size_t shortest = 100;
    constexpr std::size_t notice = 100;  // what cutting a block adds, and a little more
    const auto prompt = std::find_if(messages.rbegin(), messages.rend(), is_prompt);
    const Message* spared = prompt == messages.rend() || summary_in(*prompt) ? nullptr : &*prompt;
    std::vector<std::size_t> sizes;
    for (const Message& message : messages) {
        if (&message == spared) continue;
        for (const Block& block : message.content) sizes.push_back(block_size(block));
    }
    const auto size_at = [&](std::size_t limit) {
        std::size_t total = 0;
        for (const std::size_t size : sizes) total += std::min(size, limit + notice);
        return total;
    };
    std::size_t limit = std::max(budget, shortest);
    while (limit > shortest && size_at(limit) > budget) limit -= limit / 8;
    for (Message& message : messages) {
        if (&message == spared) continue;
        for (Block& block : message.content) {
            if (block_size(block) > limit + notice) shorten_block(block, message.role, limit);
        }
    }
}

void drop_newest_results(Messages& messages) {
    for (auto message = messages.rbegin(); message != messages.rend() && message->role == Role::user;
         ++message) {
        for (Block& block : message->content) {
            const auto* result = block.get_if<ToolResultBlock>();
            if (result)
                block = with_content(*result, "[The call ran, but the server would not take its result.]");
        }
    }
}

void start_afresh(Messages& messages, std::string summary) {
    // Only the very last resort shortens a prompt, and only one that the model has answered.
    const std::size_t limit = summary.empty() ? 2000 : SIZE_MAX;
    const auto prompt = std::find_if(messages.rbegin(), messages.rend(), is_prompt);
    if (prompt == messages.rbegin() && prompt != messages.rend()) {
        messages.erase(messages.begin(), messages.end() - 1);
        if (!summary.empty()) put_summary(messages, 0, summary);
        return;
    }
    // The model is in the middle of its work.
    summary +=
        "\n\nYour latest calls are left out, as the server would not take them. Check what is done already "
        "before you go on.";
    if (prompt != messages.rend())
        summary += "\n\nThe user's newest message:\n" + shorten(prompt->text(), limit);
    put_summary(messages, messages.size(), std::string(trim(summary)));
}

}  // namespace mini_agent::detail
