#include <future>

#include "../support/support.hpp"

TEST_CASE("the hook sees validated calls, and a call runs only if it is allowed") {
    Strings asked;
    Rig rig([&](ma::AgentOptions& options) {
        options.approve = [&](const ma::Approval& approval) {
            const std::string text = approval.call().input["text"];
            asked.push_back(text);
            if (text == "throw") throw std::runtime_error("broken");
            if (text == "no") approval.deny("not today");
            if (text != "ignore") approval.allow();  // the first answer counts
        };
    });
    rig.model->reply({echo("yes"), echo("no"), echo("ignore"), echo("throw"), use("echo"), use("nope")})
        .say("Done");
    CHECK(rig.agent.prompt("Go"));
    CHECK(asked == Strings{"yes", "no", "ignore", "throw"});
    CHECK(rig.echoed == Strings{"yes"});
    CHECK(has(outline(rig.agent.messages()).at(2),
              "[yes][!The call was denied: not today][!The call was denied: nobody answered"));
}

TEST_CASE("another thread can answer, and an abort ends the wait") {
    for (const bool abort : {false, true}) {
        std::promise<ma::Approval> question;
        Rig rig([&](ma::AgentOptions& options) {
            options.approve = [&](const ma::Approval& approval) { question.set_value(approval); };
        });
        rig.model->reply({echo("a")}).say("Done");
        auto run = std::async(std::launch::async, [&] { return rig.agent.prompt("Go"); });
        const ma::Approval approval = question.get_future().get();
        CHECK(approval.pending());
        abort ? rig.agent.abort() : approval.allow();
        CHECK(run.get().reason == (abort ? ma::EndReason::aborted : ma::EndReason::completed));
        CHECK(!approval.pending());
        approval.allow();
        CHECK(outline(rig.agent.messages()).at(2) == (abort ? "user:[!Aborted by user]" : "user:[a]"));
    }
}

TEST_CASE("what a hook remembers lasts from run to run") {
    Rig rig([](ma::AgentOptions& options) {
        options.approve = [asked = 0](const ma::Approval& approval) mutable {
            asked++ == 0 ? approval.deny() : approval.allow();
        };
    });
    rig.model->reply({echo("a")}).say("Done").reply({echo("b")}).say("Done");
    CHECK((rig.agent.prompt("Go") && rig.agent.prompt("Again")));
    CHECK(rig.echoed == Strings{"b"});
}

TEST_CASE("an approval can change the input, which is validated again and shown to the model") {
    Rig rig([](ma::AgentOptions& options) {
        options.approve = [](const ma::Approval& approval) {
            const Json& text = approval.call().input["text"];
            approval.allow_with({{"text", text == "rude" ? Json("polite") : text == "bad" ? Json(5) : text}});
        };
    });
    rig.model->reply({echo("rude"), echo("bad"), echo("same")}).say("Done");
    CHECK(rig.agent.prompt("Go"));
    CHECK(rig.echoed == Strings{"polite", "same"});
    const std::string results = outline(rig.agent.messages()).at(2);
    CHECK(has(results, "changed the input to {\"text\":\"polite\"}]\npolite]"));
    CHECK((has(results, "expected string, got 5") && has(results, "[same]")));
}

TEST_CASE("a hook can give the result in the place of the tool") {
    Rig rig([](ma::AgentOptions& options) {
        options.approve = [](const ma::Approval& approval) { approval.answer("Cached"); };
    });
    rig.model->reply({echo("a")}).say("Done");
    CHECK((rig.agent.prompt("Go") && rig.echoed.empty() &&
           outline(rig.agent.messages()).at(2) == "user:[Cached]"));
}

TEST_CASE("the hook is asked again if the change that it has seen is no longer the one that would be made") {
    const TempDir dir;
    dir.write("f", "one\n");
    std::string meanwhile;
    Strings shown;
    Rig rig([&](ma::AgentOptions& options) {
        const ma::Tool edit = ma::edit_tool(dir.path());
        const auto preview = [edit](const Json& input, const ma::ToolContext& context) {
            return edit.preview_result(input, context);
        };
        options.tools = {ma::Tool({"patch", "", edit.schema().input_schema}, edit).with_preview(preview)};
        options.approve = [&](const ma::Approval& approval) {
            shown.push_back(must(approval.preview()));
            if (shown.size() == 1) dir.write("f", meanwhile);
            approval.allow();
        };
    });
    std::size_t questions = 0;
    SUBCASE("more to replace") {
        meanwhile = "one\none more\n";
        questions = 2;
    }
    SUBCASE("a change elsewhere") {
        meanwhile = "zero\none\n";
        questions = 1;
    }
    rig.model->call("patch", {{"path", "f"}, {"old_text", "one"}, {"new_text", "1"}, {"replace_all", true}});
    rig.model->say("Done");
    REQUIRE(rig.agent.prompt("Go"));
    CHECK(shown.size() == questions);
    CHECK(has(shown.back(), "+ 1 more") == has(dir.read("f"), "1 more"));
    CHECK(!has(dir.read("f"), "one"));
}

TEST_CASE("an approval is no longer pending once its hook has thrown") {
    std::optional<ma::Approval> passed_on;
    Rig rig([&](ma::AgentOptions& options) {
        options.approve = [&](const ma::Approval& approval) {
            passed_on = approval;
            throw std::runtime_error("The dialog has failed");
        };
    });
    bool was_pending = true;
    rig.agent.on<ma::ToolCallEnd>([&](const auto& /*end*/) { was_pending = passed_on->pending(); });
    rig.model->reply({echo("a")}).say("Done");
    REQUIRE(rig.agent.prompt("Go"));
    CHECK(!was_pending);
    CHECK(rig.echoed.empty());
}
