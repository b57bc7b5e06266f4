// Which sightings of files have reached the model. files/knowledge.hpp says what they are for.
#include "agent/shown.hpp"
#include "agent/steps.hpp"

namespace mini_agent::detail {

static bool holds_string(const Json& json, const std::string& text) {
    if (json.is_string()) return json.get_ref<const std::string&>() == text;
    return json.is_structured() && any_of(json, [&](const Json& inner) { return holds_string(inner, text); });
}

Sightings confirmed_sightings(std::vector<ClaimedSighting> claims, const ToolUseBlock& call,
                              const ToolResultBlock& result) {
    Sightings confirmed;
    for (ClaimedSighting& claim : claims) {
        const bool has_text = claim.sighting.is_models_own() ? holds_string(call.input, claim.text)
                                                             : contains(result.content, claim.text);
        const bool sends_image = !result.images.empty() && !result.is_error;
        const bool lacks_image = claim.needs_image && !sends_image;
        if (has_text && !lacks_image) confirmed.push_back(std::move(claim.sighting));
    }
    return confirmed;
}

// The blocks that a view has left as they were. Nothing if the request had no view, and so had them all.
static std::optional<std::set<const void*>> blocks_shown_for(const Log& log, std::size_t reply) {
    const SharedEntry as_saved = log.entry_or_lost(log.branch().origin(reply));
    if (as_saved->message.view.is_null()) return std::nullopt;
    const Messages& context = log.branch().context();
    const View& view = context[reply].view;
    std::set<const void*> shown;
    if (view.is_null()) return shown;  // a compaction since has moved what the view was about
    for (const Message& message : shown_under(view, first_messages(context, reply))) {
        for (const Block& block : message.content) shown.insert(Access::identity(block));
    }
    return shown;
}

Sightings recall_sightings(const Log& log, const std::string& path) {
    const Branch& branch = log.branch();
    MINI_AGENT_DETAIL_ASSERT(first_unseen(branch.context()) > 0);
    const std::size_t reply = first_unseen(branch.context()) - 1;
    const std::optional<std::set<const void*>> shown = blocks_shown_for(log, reply);

    Sightings sightings;
    const auto [first, last] = branch.facts().sightings.equal_range(path);
    for (auto found = first; found != last; ++found) {
        const SightingInContext& noted = found->second;
        // The model has not yet seen the results of this reply, but it knows what it wrote in it.
        const bool is_from_this_reply = noted.position > branch.origin(reply);
        const bool was_in_request = !shown || shown->count(Access::identity(noted.result)) != 0;
        const bool is_known = is_from_this_reply ? noted.sighting.is_models_own() : was_in_request;
        if (is_known) sightings.push_back(noted.sighting);
    }
    return sightings;
}

}  // namespace mini_agent::detail
