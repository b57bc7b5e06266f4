// What the Messages API refuses with a 400. tests/rig/rules.py has the same rules for the end-to-end tests,
// and tests/rig/requests.jsonl holds both to them.
#include <set>
#include <sstream>

#include "server.hpp"

namespace {

using Names = std::set<std::string>;

void need(bool holds, const char* rule) {
    if (!holds) throw std::invalid_argument(rule);
}

bool is_name(const std::string& name) {
    const auto legal = [](char c) {
        return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_' || c == '-';
    };
    return !name.empty() && std::all_of(name.begin(), name.end(), legal);
}

bool has_only(const Json& object, const Names& allowed) {
    const auto& members = object.get_ref<const Json::object_t&>();
    return std::all_of(members.begin(), members.end(),
                       [&](const auto& member) { return allowed.count(member.first) != 0; });
}

Json blocks_in(const Json& holder, const char* key = "content") {
    Json content = holder.value(key, Json::array());
    if (!content.is_string()) return content;
    return content.get_ref<const std::string&>().empty() ? Json::array() : Json::array({text_block(content)});
}

void check_tools(const Json& tools) {
    Names names;
    for (const Json& tool : tools) {
        const std::string name = tool.at("name");
        need(names.insert(name).second, "tool names must be unique");
        need(is_name(name) && name.size() <= 128, "a tool's name does not match the pattern");
        if (tool.contains("type")) continue;  // a server tool has no schema
        const Json& schema = tool.at("input_schema");
        need(schema.at("type") == "object" &&
                 schema.count("oneOf") + schema.count("anyOf") + schema.count("allOf") == 0,
             "input_schema must be a plain object");
    }
}

void check_image(const Json& source) {
    // In base64.
    static const std::map<std::string, std::string> starts = {
        {"image/png", "iVBOR"}, {"image/jpeg", "/9"}, {"image/gif", "R0lGO"}, {"image/webp", "UklGR"}};
    const std::string data = source.at("data");
    const auto start = starts.find(source.at("media_type"));
    need(data.size() <= 5 << 20, "an image exceeds 5 MB");
    need(start != starts.end() && data.rfind(start->second, 0) == 0, "an image does not match its type");
}

void check_block(const Json& block) {
    static const std::map<std::string, Names> fields = {
        {"text", {"type", "cache_control", "text", "citations"}},
        {"image", {"type", "cache_control", "source"}},
        {"document", {"type", "cache_control", "source", "title"}},
        {"tool_use", {"type", "cache_control", "id", "name", "input", "caller"}},
        {"tool_result", {"type", "cache_control", "tool_use_id", "content", "is_error"}},
        {"thinking", {"type", "cache_control", "thinking", "signature"}},
        {"redacted_thinking", {"type", "cache_control", "data"}}};
    const std::string type = block.at("type");
    need(fields.count(type) != 0, "unknown block type");
    need(has_only(block, fields.at(type)), "extra inputs are not permitted");
    if (type == "text") {
        need(block.value("text", "").find_first_not_of(" \t\r\n") != std::string::npos,
             "text blocks must contain non-whitespace text");
    } else if (type == "thinking") {
        need(!block.value("signature", "").empty(), "invalid signature in thinking block");
        need(!block.contains("cache_control"), "a thinking block cannot carry cache_control");
    } else if (type == "image") {
        check_image(block.at("source"));
    } else if (type == "tool_use") {
        need(is_name(block.at("id")) && is_name(block.at("name")), "a call does not match the pattern");
        need(block.at("input").is_object(), "a call's input must be an object");
    } else if (type == "tool_result") {
        const bool is_error = block.value("is_error", false);
        const Json content = blocks_in(block);
        need(!is_error || !content.empty(), "the content of an error cannot be empty");
        for (const Json& inner : content) {
            check_block(inner);
            need(!inner.contains("cache_control"), "no cache_control inside a result");
            need(!is_error || inner["type"] == "text", "an error must be text");
        }
    }
}

void check_order(const Json& turns) {
    need(turns.front()["role"] == "user", "the first message must be the user's");
    need(turns.back()["role"] == "user", "the conversation must end with the user");
    Names ids;
    Names owed;
    for (const Json& turn : turns) {
        const bool from_user = turn["role"] == "user";
        need(turn["content"].back()["type"] != "thinking", "the final block cannot be thinking");
        bool other_came = false;
        for (const Json& block : turn["content"]) {
            need(block["type"] != (from_user ? "tool_use" : "tool_result"), "a block has the wrong role");
            if (block["type"] == "tool_result") {
                need(owed.erase(block["tool_use_id"]) == 1, "unexpected or repeated tool_use_id");
                need(!other_came, "results must come first");
                continue;
            }
            other_came = true;
            if (block["type"] != "tool_use") continue;
            need(ids.insert(block.value("id", "")).second, "call ids must be unique");
            owed.insert(block.value("id", ""));
        }
        need(!from_user || owed.empty(), "a call without tool_result");
    }
}

void check_request(const Json& body) {
    need(!body.value("model", "").empty(), "model is required");
    need(body.value("max_tokens", 0) > 0, "max_tokens must be positive");
    need(!body.at("messages").empty(), "at least one message is required");
    need(has_only(body, {"model", "max_tokens", "messages", "system", "stream", "tools", "tool_choice",
                         "stop_sequences", "thinking", "output_config", "cache_control", "metadata",
                         "container"}) &&
             std::find(body.begin(), body.end(), nullptr) == body.end(),
         "unknown keys and nulls are not permitted");
    const Json tools = body.value("tools", Json::array());
    check_tools(tools);
    std::size_t marks = body.count("cache_control");
    for (const Json& tool : tools) marks += tool.count("cache_control");
    const auto check_blocks = [&](const Json& blocks) {
        for (const Json& block : blocks) {
            check_block(block);
            marks += block.count("cache_control");
        }
    };
    check_blocks(blocks_in(body, "system"));
    for (const Json& message : body["messages"]) {
        need(has_only(message, {"role", "content"}), "extra inputs are not permitted");
        need(message.at("role") == "user" || message.at("role") == "assistant", "unexpected role");
        const Json blocks = blocks_in(message);
        need(!blocks.empty(), "a message must have non-empty content");
        check_blocks(blocks);
    }
    check_order(turns_of(body));
    need(marks <= 4, "at most 4 blocks may carry cache_control");
}

std::string signature_of(const Json& body, const Json& turns, std::size_t count) {
    std::string bound = body.value("tools", Json()).dump() + body.value("system", Json()).dump();
    for (std::size_t i = 0; i < count; ++i) {
        for (Json block : turns[i]["content"]) {
            block.erase("cache_control");
            if (block["type"] != "thinking") bound += block.dump();
        }
    }
    return "bound" + std::to_string(std::hash<std::string>()(bound));
}

}  // namespace

Json turns_of(const Json& body) {
    Json turns = Json::array();
    for (const Json& message : body.at("messages")) {
        if (turns.empty() || turns.back()["role"] != message["role"])
            turns.push_back({{"role", message["role"]}, {"content", Json::array()}});
        for (Json& block : blocks_in(message)) turns.back()["content"].push_back(std::move(block));
    }
    return turns;
}

std::string broken_rule(const Json& body) {
    try {
        check_request(body);
        return "";
    } catch (const std::exception& broken) {
        return broken.what();
    }
}

std::string signature_after(const Json& body) {
    const Json turns = turns_of(body);
    return signature_of(body, turns, turns.size());
}

bool has_stale_thinking(const Json& body) {
    const Json turns = turns_of(body);
    for (std::size_t i = 0; i < turns.size(); ++i) {
        for (const Json& block : turns[i]["content"]) {
            if (block["type"] == "thinking" && block["signature"] != signature_of(body, turns, i))
                return true;
        }
    }
    return false;
}

TEST_CASE("the mock judges the shared requests rightly") {
    std::istringstream lines(read_file(fs::path(__FILE__).parent_path() / "../rig/requests.jsonl"));
    int count = 0;
    for (std::string line; std::getline(lines, line); ++count) {
        const Json example = Json::parse(line);
        Json body = {
            {"model", "m"}, {"max_tokens", 1}, {"messages", {{{"role", "user"}, {"content", "Hi"}}}}};
        body.update(example["fields"]);
        const std::string complaint = example["complaint"];
        const std::string broken = broken_rule(body);
        CHECK_MESSAGE((complaint.empty() ? broken.empty() : has(broken, complaint)), example["case"], broken);
    }
    CHECK(count > 30);
}
