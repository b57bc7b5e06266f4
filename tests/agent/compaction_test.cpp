#include <future>

#include "../support/support.hpp"

namespace {

const std::string heading = "[Previous conversation summary]\n";

const std::string start_of_users_words = "\n\n[What the user has said so far";

// Without the words that a summary carries.
Strings bare(const std::vector<ma::Message>& messages) {
    Strings lines = outline(messages);
    lines.at(0) = lines.at(0).substr(0, lines.at(0).find(start_of_users_words));
    return lines;
}

// Answers summary requests itself, refuses what is over its window, and leaves the rest to the script.
struct WindowedModel : ma::ScriptedProvider {
    std::size_t window = SIZE_MAX;  // in bytes
    Strings summary_requests;
    int refusals = 0;
    Step summary = [](const ma::Request&, const ma::CancelToken&) {
        return assistant({ma::TextBlock{"SUM"}});
    };

    ma::Result<ma::Message> complete(const ma::Request& request, const ma::CancelToken& cancel) override {
        if (describe(request.messages).size() > window) {
            ++refusals;
            return ma::Error{ma::ErrorKind::context_overflow, "prompt is too long"};
        }
        if (!request.tools.empty()) return ScriptedProvider::complete(request, cancel);
        summary_requests.push_back(request.messages.at(0).text());
        return summary(request, cancel);
    }
};

struct Compacting {
    explicit Compacting(ma::CompactionOptions compaction = {true, 0, 5000}, ma::Session session = {})
        : rig(
              [&](ma::AgentOptions& options) {
                  options.provider = model;
                  options.compaction = compaction;
                  options.tools.add(ma::Tool("big", "", [n = 0]() mutable {
                      return "STEP-" + std::to_string(n++) + "." + repeat("x", 4000);
                  }));
              },
              std::move(session)) {}

    // Each step adds about 1,000 tokens.
    ma::RunResult run_steps(int count) {
        for (int i = 0; i < count; ++i) model->reply({thinking("signed"), use("big")});
        model->say("Done");
        return rig.agent.prompt("The goal");
    }

    std::shared_ptr<WindowedModel> model = std::make_shared<WindowedModel>();
    Rig rig;
};

}  // namespace

TEST_CASE("over the threshold, older messages become one summary in the middle of a run") {
    const TempDir dir;
    std::vector<ma::Message> before;
    {
        Compacting c({true, 0, 5000}, must(ma::Session::open(dir / "s.jsonl")));
        CHECK(c.run_steps(8));
        REQUIRE(c.model->summary_requests.size() == 2);
        CHECK(has(c.model->summary_requests[0], "The goal"));
        CHECK(has(c.model->summary_requests[1], heading + "SUM"));
        const Strings sent = bare(c.model->last_messages());
        REQUIRE(sent.size() == 5);
        CHECK(sent[0] == "user:" + heading + "SUM");
        CHECK(sent[1] == "assistant:<big>");  // without its thinking
        CHECK(has(sent[4], "STEP-7."));
        const ma::Compaction event = c.rig.all<ma::Compaction>().at(0);
        CHECK((event.estimated_tokens > 5000 && event.tokens_after < 2500));
        before = c.rig.agent.messages();
    }
    CHECK(describe(must(ma::Session::open(dir / "s.jsonl")).messages()) == describe(before));
    CHECK(has(dir.read("s.jsonl"), "STEP-0."));
}

TEST_CASE("the context is measured by all four counts of usage, which a compaction voids") {
    Compacting c({true, 10000});
    ma::Message costly = assistant({echo("b")});
    costly.usage = {2000, 2000, 2000, 2001};
    c.model->reply({echo("a")})
        .then([&](const auto&, const auto&) { return costly; })
        .reply({echo("c")})
        .say("Done");
    CHECK(c.rig.agent.prompt("Go"));
    CHECK(c.model->summary_requests.size() == 1);
}

TEST_CASE("an image whose size cannot be read counts as 1,600 tokens") {
    Compacting c;
    c.model->say("Seen");
    c.rig.agent.prompt({ma::ImageBlock{repeat("A", 100000), "image/png"}});
    const std::int64_t tokens = must(c.rig.agent.compact()).estimated_tokens;
    CHECK((tokens > 1600 && tokens < 1800));
}

TEST_CASE("fewer messages stay if they are too large, but never less than what the model has not seen") {
    Compacting c;
    const std::string large = repeat("y", 30000);
    c.model->reply({echo("small")}).reply({echo(large)}).say("Done");
    c.rig.agent.on<ma::TurnEnd>(
        [&](const auto& end) { end.turn == 2 ? c.rig.agent.steer("Unseen") : void(); });
    CHECK(c.rig.agent.prompt("Go"));
    CHECK(bare(c.model->last_messages()) ==
          Strings{"user:" + heading + "SUM", "assistant:<echo>", "user:[" + large + "]", "user:Unseen"});
}

TEST_CASE(
    "a summary that fails, is blank or is cut off is a warning, and is tried again after a tenth more") {
    for (const ma::Result<ma::Message>& bad : std::vector<ma::Result<ma::Message>>{
             ma::Error{ma::ErrorKind::api, "no"}, assistant({ma::TextBlock{" "}}),
             assistant({ma::TextBlock{"Half"}}, "max_tokens")}) {
        Compacting c;
        c.model->summary = [&](const auto&, const auto&) { return bad; };
        CHECK(c.run_steps(5));
        c.model->reply({echo("little")}).say("Done");
        CHECK(c.rig.agent.prompt("More"));
        CHECK(c.rig.all<ma::Warning>().size() == 1);
        CHECK(c.run_steps(1));
        CHECK(c.rig.all<ma::Warning>().size() == 2);
        CHECK(has(describe(c.model->last_messages()), "STEP-0."));
        CHECK(!c.rig.agent.compact());
    }
}

TEST_CASE("the server's complaint compacts, and shrinks the summary's request until it fits") {
    Compacting c(ma::CompactionOptions{});
    c.model->window = 30000;
    CHECK(c.run_steps(60));
    CHECK(c.rig.all<ma::Warning>().empty());
    CHECK((!c.model->summary_requests.empty() && c.model->summary_requests.size() < 30));
}

TEST_CASE("a result that alone overflows the window is left out, so the conversation never sticks") {
    Compacting c(ma::CompactionOptions{});
    c.model->window = 10000;
    c.rig.agent.add_tool("huge", "", [] { return repeat("z", 90000); });
    c.model->call("huge").say("Done").say("Fine");
    CHECK(c.rig.agent.prompt("Go"));
    CHECK(has(outline(c.model->last_messages()).back(), "The result is left out"));
    CHECK(c.model->summary_requests.empty());
    CHECK(c.rig.agent.prompt(repeat("p", 50000)).error->kind == ma::ErrorKind::context_overflow);
    CHECK(c.rig.agent.prompt("Sorry, shorter").message.text() == "Fine");
}

TEST_CASE("many small results, a large call and a large opaque block do not stop a run either") {
    const std::vector<ma::Block> reads(18, use("part"));
    const ma::Block page = ma::OpaqueBlock{{{"type", "page"}, {"text", repeat("w", 30000)}}};
    for (const std::vector<ma::Block>& reply :
         {reads, {use("part", {{"text", repeat("w", 30000)}})}, {page, use("part")}}) {
        Compacting c(ma::CompactionOptions{});
        c.model->window = 16000;
        c.rig.agent.add_tool("part", "", [] { return repeat("z", 1500); });
        c.model->reply(reply).say("Done");
        CHECK(c.rig.agent.prompt("Go"));
        CHECK(c.model->refusals > 0);
    }
}

TEST_CASE("a prompt that cannot fit alone changes nothing, and is what the model does not see later") {
    for (const ma::CompactionOptions& compaction : {ma::CompactionOptions{}, {true, 0, 5000}}) {
        Compacting c(compaction);
        CHECK(c.run_steps(2));
        Strings expected = outline(c.rig.agent.messages());
        c.model->window = 30000;
        CHECK(!c.rig.agent.prompt(repeat("p", 50000)));
        expected.push_back("user:" + repeat("p", 50000));
        CHECK(outline(c.rig.agent.messages()) == expected);

        c.model->say("Ok");
        CHECK(c.rig.agent.prompt("Ignore that"));
        CHECK((has(describe(c.model->last_messages()), "STEP-0.") && c.model->summary_requests.empty()));
        CHECK(has(c.rig.all<ma::Warning>().at(0).message, "earlier prompts that got no answer"));
    }
}

TEST_CASE("a 413 is about bytes, and does not compact") {
    Compacting c(ma::CompactionOptions{});
    CHECK(c.run_steps(5));
    c.model->fail({ma::ErrorKind::context_overflow, "Too large", 413});
    CHECK(c.run_steps(20));
    CHECK(c.model->summary_requests.empty());
}

TEST_CASE("steering that comes during a summary is in the next request") {
    Compacting c;
    c.rig.agent.on<ma::Compaction>([&](const auto&) { c.rig.agent.steer("Left"); });
    CHECK(c.run_steps(5));
    CHECK(outline(c.model->last_messages()).back() == "user:Left");
}

TEST_CASE("a server that always complains gets a bounded number of requests") {
    Compacting c(ma::CompactionOptions{});
    CHECK(c.run_steps(6));
    c.model->window = 0;
    CHECK(c.rig.agent.prompt("More").error->kind == ma::ErrorKind::context_overflow);
    CHECK(c.model->refusals < 20);
}

TEST_CASE("a reply that the window cut off calls for one compaction") {
    Compacting c(ma::CompactionOptions{});
    c.model->reply({echo("a")})
        .reply({echo("cut")}, "model_context_window_exceeded")
        .reply({echo("b")})
        .say("Done");
    CHECK(c.rig.agent.prompt("Go"));
    CHECK(c.rig.echoed == Strings{"a", "b"});
    CHECK(c.model->summary_requests.size() == 1);
}

TEST_CASE("when it is turned off, only compact() compacts, with the host's settings") {
    Compacting c({false, 0, 5000, 1, "Only nouns."});
    CHECK(c.run_steps(8));
    CHECK(c.model->summary_requests.empty());
    must(c.rig.agent.compact());
    CHECK(has(c.model->summary_requests.at(0), "Only nouns."));
    CHECK(bare(c.rig.agent.messages()) == Strings{"user:" + heading + "SUM", "assistant:Done"});
    const Strings types = c.rig.types();
    CHECK(Strings(types.end() - 2, types.end()) == Strings{"compaction_start", "compaction"});
}

TEST_CASE("compaction is a function of its own, and does nothing where nothing can be gained") {
    const auto model = std::make_shared<ma::ScriptedProvider>();
    model->say("SUM");
    ma::Session session;
    must(session.append(user("Unseen")));
    const ma::Compaction nothing = must(ma::compact({model}, session));
    CHECK(nothing.tokens_after == nothing.estimated_tokens);
    for (int i = 0; i < 6; ++i)
        must(session.append(i % 2 == 0 ? assistant({ma::TextBlock{"A"}}) : user("U")));
    for (int i = 0; i < 2; ++i) must(ma::compact({model}, session));  // the second finds nothing older
    CHECK(bare(session.messages()) ==
          Strings{"user:" + heading + "SUM", "assistant:A", "user:U", "assistant:A", "user:U"});
}

TEST_CASE("an abort from another thread ends the wait for a summary") {
    Compacting c;
    std::promise<void> waiting;
    c.model->summary = [&](const ma::Request&, const ma::CancelToken& cancel) {
        waiting.set_value();
        cancel.wait_for(24h);
        return assistant({ma::TextBlock{"Too late"}});
    };
    auto run = std::async(std::launch::async, [&] { return c.run_steps(8); });
    waiting.get_future().wait();
    c.rig.agent.abort();
    CHECK(run.get().reason == ma::EndReason::aborted);
    CHECK(outline(c.rig.agent.messages()).front() == "user:The goal");
    CHECK(c.rig.all<ma::Warning>().empty());
}

TEST_CASE_FIXTURE(
    Rig, "refused thinking is dropped for good and the request sent once more, and newer thinking stays") {
    const ma::Error stale{ma::ErrorKind::stale_thinking, "Invalid signature"};
    model->reply({thinking("old"), echo("a")})
        .fail(stale)
        .reply({thinking("new"), ma::TextBlock{"Done"}})
        .fail(stale)
        .fail(stale);
    CHECK(agent.prompt("Go"));
    CHECK(outline(agent.messages()) == Strings{"user:Go", "assistant:<echo>", "user:[a]", "assistant:~Done"});
    CHECK(agent.prompt("Again").error->kind == ma::ErrorKind::stale_thinking);
    CHECK(model->request_count() == 5);
}

TEST_CASE_FIXTURE(Rig, "an image that the server refuses is left out, with a warning") {
    model->fail({ma::ErrorKind::bad_image, "Could not process image"}).say("Done");
    CHECK(agent.prompt({ma::TextBlock{"See "}, ma::ImageBlock{tiny_png, "image/png"}}));
    CHECK(has(outline(model->last_messages()).at(0), "See [An image is left out"));
    CHECK(all<ma::Warning>().size() == 1);
}

TEST_CASE("neither a PDF's base64 nor the usage of a server's own rounds passes for the context's size") {
    Compacting c;
    ma::Message searched =
        assistant({ma::OpaqueBlock{{{"type", "server_tool_use"}, {"id", "s"}}}, echo("b")});
    searched.usage = {90000, 10};
    const Json source = {
        {"type", "base64"}, {"media_type", "application/pdf"}, {"data", repeat("A", 400000)}};
    c.model->reply({echo("a")}).then([&](const auto&, const auto&) { return searched; }).say("Done");
    CHECK(c.rig.agent.prompt({ma::OpaqueBlock{{{"type", "document"}, {"source", source}}}}));
    CHECK(c.model->summary_requests.empty());
}

TEST_CASE("usage that shows a cut prompt gets one warning with the remedy") {
    const auto warnings_for = [](std::size_t words, const std::vector<std::int64_t>& reports) {
        Rig rig;
        for (const std::int64_t reported : reports) {
            ma::Message reply = assistant({ma::TextBlock{"Hm"}});
            reply.usage.input = reported;
            rig.model->then([reply](const auto&, const auto&) { return reply; });
            CHECK(rig.agent.prompt(repeat("one ", words)));
        }
        for (const ma::Warning& warning : rig.all<ma::Warning>())
            CHECK(has(warning.message, "OLLAMA_CONTEXT_LENGTH"));
        return rig.all<ma::Warning>().size();
    };
    CHECK(warnings_for(40000, {4096, 4096}) == 1);
    CHECK(warnings_for(5000, {4096}) == 1);
    CHECK(warnings_for(3000, {3200, 3150}) == 1);  // whole messages were dropped
    CHECK(warnings_for(5000, {4000, 8100}) == 0);  // a tokenizer that needs fewer than we think
    CHECK(warnings_for(3000, {4096}) == 0);
    CHECK(warnings_for(5000, {0, 1}) == 0);
    std::vector<std::int64_t> growing;
    while (growing.size() < 80) growing.push_back(100 * static_cast<std::int64_t>(growing.size()) + 101);
    CHECK(warnings_for(100, growing) == 0);
    growing.insert(growing.end(), 2, growing.back());
    CHECK(warnings_for(100, growing) == 1);
}

TEST_CASE_FIXTURE(Rig, "small images in results are no sign of a cut prompt") {
    agent.add_tool("icon", "", [] {
        ma::ToolResult result("An icon");
        result.images = {{tiny_png, "image/png"}};
        return result;
    });
    ma::Message reply = assistant({ma::TextBlock{"Seen"}});
    reply.usage.input = 1100;
    model->reply({use("icon"), use("icon"), use("icon")}).then([&](const auto&, const auto&) {
        return reply;
    });
    CHECK(agent.prompt("Look"));
    CHECK(all<ma::Warning>().empty());
}

TEST_CASE("the host can ask how full the context is, and where it will be compacted") {
    Compacting c({true, 50000});
    const ma::ContextSize empty = c.rig.agent.context_size();
    CHECK((empty.tokens > 0 && empty.tokens < 200 && empty.threshold == 40000));
    c.rig.agent.on<ma::CompactionStart>(
        [&](const auto& start) { CHECK(c.rig.agent.context_size().tokens == start.estimated_tokens); });
    c.model->window = 30000;
    CHECK(c.run_steps(8));
    CHECK(c.rig.agent.context_size().tokens > 1000);
    CHECK(c.rig.agent.context_size().threshold == 40000);
}

TEST_CASE("text that follows a prompt does not take its place as the one to spare") {
    Compacting c(ma::CompactionOptions{});
    CHECK(c.run_steps(2));
    c.model->window = 25000;
    c.model->say("Ok");
    c.rig.agent.steer("Be brief");
    CHECK(c.rig.agent.prompt(repeat("p", 20000)));
    CHECK(has(describe(c.model->last_messages()), repeat("p", 20000)));
    CHECK(describe(c.rig.agent.messages()).rfind("Be brief") ==
          describe(c.rig.agent.messages()).find("Be brief"));
}
