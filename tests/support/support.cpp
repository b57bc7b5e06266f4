#include "support.hpp"

#include <sys/resource.h>

#include <csignal>
#include <sstream>

TempDir::TempDir() {
    std::string name = fs::temp_directory_path() / "mini_agent-test-XXXXXX";
    if (!::mkdtemp(name.data())) throw std::runtime_error("mkdtemp failed");
    path_ = fs::canonical(name);
}

TempDir::~TempDir() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
}

fs::path TempDir::write(const std::string& name, const std::string& content) const {
    fs::create_directories((path_ / name).parent_path());
    std::ofstream(path_ / name, std::ios::binary) << content;
    return path_ / name;
}

std::string TempDir::read(const std::string& name) const { return read_file(path_ / name); }

void TempDir::shell(const std::string& command) const {
    if (std::system(("cd '" + path_.string() + "' && (" + command + ") >/dev/null 2>&1").c_str()) != 0) {
        throw std::runtime_error("failed: " + command);
    }
}

int TempDir::pid_in(const std::string& name) const {
    wait_until([&] { return has(read(name), "\n"); });
    return std::stoi(read(name));
}

ScopedVariable::ScopedVariable(std::string name, const std::string& value) : name_(std::move(name)) {
    if (const char* before = std::getenv(name_.c_str())) before_ = before;
    ::setenv(name_.c_str(), value.c_str(), 1);
}

ScopedVariable::~ScopedVariable() {
    before_ ? ::setenv(name_.c_str(), before_->c_str(), 1) : ::unsetenv(name_.c_str());
}

static std::uint64_t set_file_size_limit(std::uint64_t bytes) {
    rlimit limit{};
    ::getrlimit(RLIMIT_FSIZE, &limit);
    const std::uint64_t before = std::exchange(limit.rlim_cur, bytes);
    ::setrlimit(RLIMIT_FSIZE, &limit);
    return before;
}

FullDisk::FullDisk(std::size_t bytes) : before_(set_file_size_limit(bytes)) { std::signal(SIGXFSZ, SIG_IGN); }

FullDisk::~FullDisk() { set_file_size_limit(before_); }

void wait_until(const std::function<bool()>& condition) {
    const auto deadline = std::chrono::steady_clock::now() + 60s;
    while (!condition()) {
        if (std::chrono::steady_clock::now() > deadline)
            throw std::runtime_error("a condition never came true");
        std::this_thread::sleep_for(1ms);
    }
}

bool is_alive(int pid) {
    const std::string status = read_file("/proc/" + std::to_string(pid) + "/stat");
    return !status.empty() && !has(status, ") Z ");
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
        text += ma::Event(ma::MessageEvent{message}).to_json()["data"].dump() + "\n";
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
