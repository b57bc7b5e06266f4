// The table of views that recovery tries, from the least loss to the most. docs/recovery.md has the same
// rows.
#pragma once

#include <set>

#include "agent/shown.hpp"
#include "core/access.hpp"
#include "os/wait.hpp"

namespace mini_agent::detail {

struct Row {
    View view;
    Depth depth;  // of what the row has added
};

static std::vector<Cut> cuts_of_blocks(const std::vector<Block>& blocks, const Messages& context) {
    std::set<const void*> wanted;
    for (const Block& block : blocks) wanted.insert(Access::identity(block));
    std::vector<Cut> cuts;
    for (std::size_t m = 0; m < context.size(); ++m) {
        for (std::size_t b = 0; b < context[m].content.size(); ++b) {
            if (wanted.count(Access::identity(context[m].content[b])) != 0)
                cuts.push_back({Cut::block, m, b});
        }
    }
    return cuts;
}

// Steering and the host's text belong to the prompt before them.
static std::size_t newest_prompt_of_user(const Messages& context) {
    const auto is_users = [](const Message& message) {
        return is_prompt(message) && message.author == Author::user;
    };
    std::size_t index = context.size() - 1;
    while (index > 0 && !is_users(context[index])) --index;
    return index;
}

static std::vector<std::vector<Cut>> table_of_cuts(const Messages& context,
                                                   const std::vector<Block>& blamed) {
    const std::size_t unseen = first_unseen(context);
    const std::size_t prompt = newest_prompt_of_user(context);
    const std::size_t end = context.size();
    const Cut older_attachments{Cut::attachments, 0, unseen};
    const Cut new_attachments{Cut::attachments, unseen, end};
    const Cut all_attachments{Cut::attachments, 0, end};
    const Cut older_results{Cut::results, 0, unseen};
    const Cut new_results{Cut::new_results, unseen, end};
    const Cut unanswered_prompts{Cut::prompts, unseen, prompt};
    const Cut thinking{Cut::thinking, 0, end};
    const Cut all_but_words{Cut::all_but_words, prompt, end};
    const Cut all_but_prompt{Cut::all, prompt, end};

    std::vector<std::vector<Cut>> table = {
        cuts_of_blocks(blamed, context),                             // 1
        {older_attachments},                                         // 2
        {new_attachments},                                           // 3
        {all_attachments},                                           // 4
        {older_results},                                             // 5
        {new_results, unanswered_prompts},                           // 6
        {thinking},                                                  // 7
        {older_results, new_results, unanswered_prompts, thinking},  // 8
    };
    const bool is_first_prompt = unseen == 0 && prompt == 0;
    if (is_first_prompt) return table;
    table.push_back({all_but_words});                    // 9
    table.push_back({all_but_prompt});                   // 10
    table.push_back({all_but_prompt, all_attachments});  // 11
    return table;
}

// No cut changes an image or moves it past another, so its size tells it apart, and its bytes need no
// reading.
static std::string outline_of(const Block& block) {
    const auto hash = std::hash<std::string>();
    if (const auto* text = block.get_if<TextBlock>()) return concat("text ", hash(text->text));
    if (const auto* result = block.get_if<ToolResultBlock>())
        return concat("result ", hash(result->content), " ", result->images.size());
    if (const auto* image = block.get_if<ImageBlock>()) return concat("image ", image->data.size());
    return concat("unchanged ", reinterpret_cast<std::uintptr_t>(Access::identity(block)));
}

// It is the same for two views of one context if they show the same.
static std::string outline_of(const View& view, const Messages& context, const CancelToken& cancel) {
    fail_if_cancelled(cancel);
    std::string outline;
    for (const Message& message : apply_cuts(view, context)) {
        for (const Block& block : message.content) outline += outline_of(block) + ",";
        outline += "\n";
    }
    return outline;
}

// `base` with one row added, for each row that shows something else than `base` and the rows before it. A cut
// that changes nothing is left out, so the user is warned only of real losses. `blamed` are the blocks that
// the server has pointed at.
inline std::vector<Row> rows_for(const View& base, const Messages& context, const std::vector<Block>& blamed,
                                 const CancelToken& cancel) {
    const std::string outline_of_base = outline_of(base, context, cancel);
    std::set<std::string> known_outlines = {outline_of_base};
    std::vector<Row> rows;
    for (const std::vector<Cut>& cuts : table_of_cuts(context, blamed)) {
        Row row{base, Depth::nothing};
        std::string outline = outline_of_base;
        for (const Cut& cut : cuts) {
            View wider = with_cut(row.view, cut);
            std::string outline_of_wider = outline_of(wider, context, cancel);
            if (outline_of_wider == outline) continue;
            row = {std::move(wider), std::max(row.depth, cut_kinds[cut.kind].depth)};
            outline = std::move(outline_of_wider);
        }
        const bool is_new = known_outlines.insert(outline).second;
        if (is_new) rows.push_back(std::move(row));
    }
    return rows;
}

}  // namespace mini_agent::detail
