// Getting a reply from a server that may reject the request.
//
// Recovery goes through a list of steps, until the server takes a request or the Sender's bounds are reached.
// docs/recovery.md has the same list. It changes the request, and not the session: what passes after a
// rejection may have passed by chance. Only the cure for a cause that the server has named is saved.
#pragma once

#include "agent/rows.hpp"
#include "agent/sender.hpp"
#include "agent/steps.hpp"

namespace mini_agent::detail {

class Recovery {
public:
    Recovery(Run& run, Sender& sender) : run_(run), sender_(sender), context_(run.context()) {}

    Result<Message> get_reply() {
        using Step = Search (Recovery::*)();
        constexpr Step steps[] = {
            &Recovery::try_usual_request,          // 1
            &Recovery::try_remembered_view,        // 2
            &Recovery::try_halving_max_tokens,     // 3
            &Recovery::try_rows,                   // 4
            &Recovery::try_least_max_tokens,       // 5
            &Recovery::try_rows_with_least_tokens  // 6
        };
        for (const Step step : steps) {
            if ((this->*step)() == Search::is_over) break;
        }
        return conclude(last_.rejection ? fallback_ : last_);
    }

private:
    // It is over with a reply, with an error that is no rejection, and when no request is left.
    enum class Search { goes_on, is_over };

    // One request, and what has come of it.
    struct Attempt {
        // The server has taken the request, but its window had no room for the whole reply.
        bool was_cut_off() const { return reply && rejection; }

        View view{};
        int max_tokens = 0;  // 0: the run's own
        bool drops_thinking = false;
        Result<Message> reply = Error{};
        std::optional<Error> rejection{};
    };

    // ---- The steps

    Search try_usual_request() {
        const Search search = try_with_cures(run_.concessions.view);
        if (search == Search::goes_on) sender_.end_provider_retries();
        return search;
    }

    // An earlier run may have found a view that this server takes.
    Search try_remembered_view() {
        const View view = view_of_newest_reply(context_);
        if (view.is_null() || !base_.is_null() || depth_of(view) > allowed_depth()) return Search::goes_on;
        return try_with_cures(view);
    }

    // Some servers count max_tokens against the window.
    Search try_halving_max_tokens() {
        if (!is_named_overflow(*last_.rejection) || last_.was_cut_off()) return Search::goes_on;
        int limit = usual_reply_limit();
        while (limit > least_max_tokens) {
            limit = halved(limit);
            if (try_request(base_, limit) == Search::is_over) return Search::is_over;
        }
        return Search::goes_on;
    }

    Search try_rows() {
        rows_ = rows_for(base_, context_, blamed_, run_.cancel);
        return try_each_row(0);
    }

    // Not every server names max_tokens when that is what it objects to.
    Search try_least_max_tokens() {
        const bool is_unnamed = cause_->kind == ErrorKind::history_refused;
        if (!is_unnamed || !may_fewer_tokens_help()) return Search::goes_on;
        return try_request(base_, least_max_tokens);
    }

    Search try_rows_with_least_tokens() {
        return may_fewer_tokens_help() ? try_each_row(least_max_tokens) : Search::goes_on;
    }

    // ---- Cures for causes that the server names

    Search try_with_cures(const View& view) {
        base_ = view;
        while (try_request(base_, 0) == Search::goes_on) {
            const bool has_cure = cure_stale_thinking() || cure_overflow();
            if (!has_cure) return Search::goes_on;
        }
        return Search::is_over;
    }

    bool cure_stale_thinking() {
        if (last_.rejection->kind != ErrorKind::stale_thinking || drops_thinking_) return false;
        drops_thinking_ = any_block(context_, is_thinking);
        return drops_thinking_;
    }

    bool cure_overflow() {
        // It takes a request for the summary, and one for the reply.
        const bool may_compact =
            run_.options.compaction.enabled && !has_tried_compaction_ && sender_.requests_left() >= 2;
        if (!is_named_overflow(*last_.rejection) || !may_compact || is_mostly_unseen()) return false;
        has_tried_compaction_ = true;
        if (!compact_after_overflow(run_, sender_)) return false;
        base_ = nullptr;  // it was about other messages
        return true;
    }

    // If so, a summary would give up the history for a prompt or a result that may never fit.
    bool is_mostly_unseen() const {
        const Messages answered = first_messages(context_, first_unseen(context_));
        const Messages seen = shown_under(never_shown(view_of_newest_reply(context_)), answered);
        const Messages all = shown_under(never_shown(base_), context_);
        return 2 * estimate_tokens(seen, 0, seen.size()) < estimate_tokens(all, 0, all.size());
    }

    // ---- Views

    // It is asked for each row, as it can grow on the way: a request without images may be rejected too.
    Depth allowed_depth() const {
        if (!run_.options.views || cause_->kind == ErrorKind::stale_thinking) return Depth::nothing;
        if (cause_->kind == ErrorKind::bad_image) return Depth::attachments;
        if (run_.options.compaction.enabled) return Depth::anything;
        // A host that turns compaction off wants no text left out, and wants to hear of an overflow.
        return is_named_overflow(*cause_) ? Depth::nothing : Depth::thinking;
    }

    Search try_each_row(int max_tokens) {
        for (std::size_t i = 0; i < rows_.size(); ++i) {
            if (rows_[i].depth > allowed_depth() || is_request_reserved(rows_.size() - 1 - i)) continue;
            // The last request of all asks for as little as it can.
            const bool is_last_chance = sender_.requests_left() == 1 && may_fewer_tokens_help();
            const int limit = is_last_chance ? least_max_tokens : max_tokens;
            if (try_request(rows_[i].view, limit) == Search::is_over) return Search::is_over;
        }
        return Search::goes_on;
    }

    // Summaries may have used up most requests. So the last three are kept for the last rows, which ask
    // least.
    bool is_request_reserved(std::size_t later_rows) const {
        const int left = sender_.requests_left();
        return allowed_depth() == Depth::anything && left <= 3 && static_cast<int>(later_rows) >= left;
    }

    int usual_reply_limit() const { return sender_.reply_limit(run_.request(context_).max_tokens); }

    bool may_fewer_tokens_help() const {
        const bool may_be_size = cause_->kind == ErrorKind::history_refused || is_named_overflow(*cause_);
        return may_be_size && !last_.was_cut_off() && usual_reply_limit() > least_max_tokens;
    }

    // ---- One request

    Search try_request(const View& view, int max_tokens) {
        if (last_.rejection) sender_.announce_retry(*last_.rejection);
        const std::optional<Messages> changed = changed_context(view);
        Request request = run_.request(changed ? *changed : context_);
        request.max_tokens = lower_limit(request.max_tokens, max_tokens);
        Response response = sender_.send(request, Purpose::reply);
        // Without compaction, a reply that the window has cut off is taken as it is.
        if (response.reply && !run_.options.compaction.enabled) response.rejection.reset();
        last_ = {view, max_tokens, drops_thinking_, std::move(response.reply), std::move(response.rejection)};

        if (!last_.rejection) {
            if (last_.reply) warn_if_cut(request, *last_.reply);
            return Search::is_over;
        }
        if (last_.was_cut_off()) sender_.count_paid_failure();
        if (view == run_.concessions.view) fallback_ = last_;
        learn_from(*last_.rejection, request);
        return sender_.may_ask_again() ? Search::goes_on : Search::is_over;
    }

    // Nothing if the context is sent as it stands.
    std::optional<Messages> changed_context(const View& view) const {
        if (!drops_thinking_ && is_shown_as_it_is(view, context_)) return std::nullopt;
        Messages shown = shown_under(view, context_);
        if (drops_thinking_) {
            for (Message& message : shown) drop_thinking(message);
        }
        return shown;
    }

    void learn_from(const Error& rejection, const Request& request) {
        if (!cause_ || !outranks(*cause_, rejection)) cause_ = rejection;
        for (const auto& [message, block] : rejection.blocks) {
            const bool exists =
                message < request.messages.size() && block < request.messages[message].content.size();
            if (exists) blamed_.push_back(request.messages[message].content[block]);
        }
    }

    // A second fault that allows fewer views must not end the search for the first.
    static bool outranks(const Error& first, const Error& second) {
        if (first.kind == ErrorKind::history_refused) return true;
        return first.kind == ErrorKind::context_overflow && second.kind == ErrorKind::bad_image;
    }

    void warn_if_cut(const Request& request, const Message& reply) {
        bool& has_warned = run_.carryover.experience.has_warned_of_cut;
        if (has_warned || !was_cut_by_server(request.messages, reply)) return;
        has_warned = true;
        run_.tell(Warning{
            concat("The server read only ", reported_input(reply),
                   " tokens of a longer conversation, so it seems to have cut the rest. Give it a larger "
                   "window (for Ollama, OLLAMA_CONTEXT_LENGTH), and name that as the context window here")});
    }

    // ---- The end

    // What has helped holds for the rest of the run.
    Result<Message> conclude(Attempt& attempt) {
        if (!attempt.reply) return for_the_host(attempt.reply.error());
        if (attempt.drops_thinking) run_.log.append({meta_entry(DropThinkingEntry{})});
        if (attempt.view != run_.concessions.view) sender_.report_losses(attempt.view, *cause_);
        // With a new row it may be the row that has helped.
        if (attempt.max_tokens > 0 && attempt.view == base_) sender_.concede_max_tokens(attempt.max_tokens);
        run_.concessions.view = attempt.view;
        attempt.reply->view = attempt.view;
        return std::move(attempt.reply);
    }

    Run& run_;
    Sender& sender_;
    const Messages& context_;

    Attempt last_;
    // What stands if nothing helps: the newest attempt under the view that the run had before this search. It
    // has an error, or a reply that was cut off.
    Attempt fallback_;
    std::optional<Error> cause_;  // the rejection that decides which views are allowed
    std::vector<Block> blamed_;   // the blocks that the server has pointed at
    // Steps 3 to 6 start from this view. It is the run's, or after step 2 the remembered one.
    View base_;
    std::vector<Row> rows_;
    bool drops_thinking_ = false;
    bool has_tried_compaction_ = false;
};

}  // namespace mini_agent::detail
