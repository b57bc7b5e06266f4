#include "support.hpp"

#include <sstream>

TempDir::TempDir() {
    for (std::random_device random; path_.empty() || !fs::create_directory(path_);)
        path_ = fs::canonical(fs::temp_directory_path()) / ("mini_agent-test-" + std::to_string(random()));
}

TempDir::~TempDir() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
}

fs::path TempDir::write(const std::string& name, const std::string& content) const {
    fs::create_directories((*this / name).parent_path());
    std::ofstream(*this / name, std::ios::binary) << content;
    return *this / name;
}

std::string TempDir::read(const std::string& name) const { return read_file(*this / name); }

int TempDir::pid_in(const std::string& name) const {
    wait_until([&] { return has(read(name), "\n"); });
    return std::stoi(read(name));
}

void wait_until(const std::function<bool()>& condition) {
    const auto deadline = std::chrono::steady_clock::now() + 60s;
    while (!condition()) {
        if (std::chrono::steady_clock::now() > deadline)
            throw std::runtime_error("a condition never came true");
        std::this_thread::sleep_for(1ms);
    }
}

bool has(std::string_view text, std::string_view part) { return text.find(part) != std::string_view::npos; }

bool is_utf8(const std::string& text) {
    const Json json = text;
    return json.dump(-1, ' ', false, Json::error_handler_t::replace) ==
           json.dump(-1, ' ', false, Json::error_handler_t::ignore);
}

std::string repeat(const std::string& text, std::size_t count) {
    std::string all;
    for (std::size_t i = 0; i < count; ++i) all += text;
    return all;
}

std::string read_file(const fs::path& path) {
    std::ostringstream content;
    content << std::ifstream(path, std::ios::binary).rdbuf();
    return content.str();
}

std::string random_text(std::mt19937& random, const Strings& pieces, std::size_t count) {
    std::string text;
    for (std::size_t i = 0; i < count; ++i) text += pieces[random() % pieces.size()];
    return text;
}

ma::Message user(const std::string& text) { return {ma::Role::user, {ma::TextBlock{text}}}; }

ma::Message assistant(std::vector<ma::Block> content, const std::string& stop_reason) {
    ma::Message message{ma::Role::assistant, std::move(content)};
    message.stop_reason = stop_reason;
    return message;
}

ma::Block thinking(const std::string& signature) {
    return ma::OpaqueBlock{{{"type", "thinking"}, {"thinking", ""}, {"signature", signature}}};
}

ma::Block use(const std::string& name, const Json& input, const std::string& id) {
    return ma::ToolUseBlock{id, name, input};
}

ma::Block echo(const std::string& text) { return use("echo", {{"text", text}}); }

std::string describe(const std::vector<ma::Message>& messages) {
    std::string text;
    for (const ma::Message& message : messages) {
        Json json = ma::Event(ma::MessageEvent{message}).to_json()["data"];
        json.erase("author");  // the fixture of format 1 is older than that
        text += json.dump() + "\n";
        for (const ma::Block& block : message.content) {
            if (const auto* result = block.get_if<ma::ToolResultBlock>())
                text += result->details.dump() + "\n";
        }
    }
    return text;
}

Strings outline(const std::vector<ma::Message>& messages) {
    Strings lines;
    for (const ma::Message& message : messages) {
        std::string line = message.role == ma::Role::user ? "user:" : "assistant:";
        for (const ma::Block& block : message.content) {
            if (const auto* text = block.get_if<ma::TextBlock>()) line += text->text;
            if (const auto* call = block.get_if<ma::ToolUseBlock>()) line += "<" + call->name + ">";
            if (const auto* result = block.get_if<ma::ToolResultBlock>())
                line += (result->is_error ? "[!" : "[") + result->content + "]";
            if (block.get_if<ma::OpaqueBlock>()) line += "~";
        }
        lines.push_back(line);
    }
    return lines;
}

static ma::AgentOptions rig_options(Rig& rig, const std::function<void(ma::AgentOptions&)>& adjust) {
    ma::AgentOptions options;
    options.provider = rig.model;
    options.tools = {ma::Tool("echo", "Repeats its text", [&rig](const EchoArgs& args) {
        rig.echoed.push_back(args.text);
        return args.text;
    })};
    if (adjust) adjust(options);
    return options;
}

Rig::Rig(const std::function<void(ma::AgentOptions&)>& adjust, ma::Session session)
    : agent(rig_options(*this, adjust), std::move(session)) {
    agent.subscribe([this](const ma::Event& event) { events.push_back(event); });
}

Strings Rig::types() const {
    Strings names;
    for (const ma::Event& event : events) names.emplace_back(event.type());
    return names;
}

namespace {

class LinesStore : public ma::SessionStore {
public:
    explicit LinesStore(Lines& kept) : kept_(kept) {}

    ma::Result<> load(const std::function<void(std::string_view)>& take) override {
        for (const std::string& line : kept_.lines) take(line);
        return {};
    }
    ma::Result<> append(const Strings& lines) override {
        if (kept_.fails && kept_.fails()) return ma::Error{ma::ErrorKind::file, "The store failed"};
        kept_.lines.insert(kept_.lines.end(), lines.begin(), lines.end());
        return {};
    }
    ma::Result<> sync() override {
        if (kept_.fails && kept_.fails()) return ma::Error{ma::ErrorKind::file, "The store failed"};
        ++kept_.syncs;
        kept_.synced = kept_.lines.size();
        return {};
    }

private:
    Lines& kept_;
};

}  // namespace

std::unique_ptr<ma::SessionStore> Lines::store() { return std::make_unique<LinesStore>(*this); }
