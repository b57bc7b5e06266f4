// A chat hub: many conversations in one process, each with a session of its own, in a file or in PostgreSQL.
// It reads {"channel", "chat", "text"} as JSON lines and answers in the same form. See docs/recipes.md.
//
// Whoever can write to its input can run commands as the user that it runs as.
#include <openssl/sha.h>
#include <poll.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <iostream>

#include "conversations.hpp"
#include "keyed_pool.hpp"
#include "mini_agent.hpp"

namespace ma = mini_agent;

namespace {

constexpr std::size_t workers = 24;
constexpr std::size_t max_waiting = 1000;
constexpr int max_background_tasks = 16;  // fewer than the workers, so that they cannot hold up every chat
constexpr int max_tasks_in_a_chain = 3;   // a task's answer may lead to another task, but not for ever
constexpr std::size_t max_line = std::size_t{4} << 20;

struct Address {
    ma::Json channel;
    ma::Json chat;

    // A hash, so that any key gives a short name of its own, also where file names ignore case.
    std::string key() const {
        const auto text = [](const ma::Json& part) {
            return part.is_string() ? part.get<std::string>() : part.dump();
        };
        const std::string both = ma::Json::array({text(channel), text(chat)}).dump();
        unsigned char digest[SHA256_DIGEST_LENGTH];
        SHA256(reinterpret_cast<const unsigned char*>(both.data()), both.size(), digest);
        std::string hex;
        for (const unsigned char byte : digest)
            hex += {"0123456789abcdef"[byte / 16], "0123456789abcdef"[byte % 16]};
        return hex;
    }
};

// A message, or the answer to the question with the id in `allow` or `deny`.
struct Input {
    ma::Json text, allow, deny;

    bool decides() const { return allow.is_string() != deny.is_string(); }
};

bool needs_approval(const ma::Approval& approval) {
    const std::string& tool = approval.call().name;
    return tool == "bash" || tool == "write" || tool == "edit";
}

struct MessageArgs {
    std::string text;
    void describe(ma::Params& p) { p.required("text", text, "What to tell the user"); }
};

struct SpawnArgs {
    std::string task;
    void describe(ma::Params& p) { p.required("task", task, "The whole task: the agent sees nothing else"); }
};

class Hub {
public:
    Hub(ma::AgentOptions options, Conversations& conversations, const ma::CancelToken& stop)
        : options_(std::move(options)), conversations_(conversations), stop_(stop) {}

    void take_line(const std::string& line) {
        if (line.find_first_not_of(" \t\r") == std::string::npos) return;
        if (line.size() > max_line) return send({}, "error", "The line is longer than 4 MiB");
        const ma::Result<ma::Json> request = ma::parse_json(line);
        const auto field = [&](const char* name) {
            return request && request->contains(name) ? request->at(name) : ma::Json();
        };
        const auto is_name = [](const ma::Json& value) {
            return value.is_string() || value.is_number_integer();
        };
        const Address address{field("channel"), field("chat")};
        const char* const usage = R"(Expected a JSON object with the strings "channel", "chat" and "text")";
        if (!is_name(address.channel) || !is_name(address.chat)) return send(address, "error", usage);
        pool_.wait_for_room();
        const Input input{field("text"), field("allow"), field("deny")};
        pool_.add(address.key(), [this, address, usage, input] {
            input.decides() || input.text.is_string() ? converse(address, input, 0)
                                                      : send(address, "error", usage);
        });
    }

private:
    void converse(const Address& address, const Input& input, int chain) {
        if (stop_.cancelled()) return send(address, "error", "The hub is shutting down");
        ma::Result<Conversation> conversation = conversations_.open(address.key());
        if (!conversation) return send(address, "error", to_string(conversation.error()));
        ma::Agent& agent = conversation->agent;
        const std::string before = agent.session().leaf();
        const std::string text = input.text.is_string() ? input.text.get<std::string>() : "";
        if (input.decides()) {
            const ma::Result<> saved =
                input.allow.is_string() ? agent.allow(input.allow) : agent.deny(input.deny, text);
            if (!saved)
                return send(address, "error", to_string(saved.error())), send_question(address, agent);
        }
        agent.set_tools(fresh_tools());
        if (chain > 0 && !agent.session().waiting().empty()) {
            // A task's report would turn down the call that waits, so it goes to the user.
            return send(address, "text", text);
        }
        agent.add_tool("message", "Tell the user something now, before your work is done",
                       [&](const MessageArgs& args) {
                           send(address, "text", args.text);
                           return "Sent.";
                       });
        agent.add_tool("spawn",
                       "Give a task to a fresh agent in the background. Its answer comes as a later message.",
                       [&](const SpawnArgs& args) { return spawn(address, args.task, chain + 1); });
        const ma::Result<std::string> answer =
            ask(agent, input.decides() ? std::nullopt : std::optional(text));
        agent.set_tools({});
        // The conversation is closed, so it costs nothing while it waits.
        if (!answer && answer.error().kind == ma::ErrorKind::paused) return send_question(address, agent);
        answer ? send(address, "text", *answer) : send(address, "error", to_string(answer.error()));
        // After a failure it is loaded anew, as its store may have lost the lock.
        if (answer) return conversations_.keep(std::move(*conversation));
        // A message that the model refuses would be refused again with every later one. The entry after the
        // branch makes that last.
        if (answer.error().kind == ma::ErrorKind::refusal && agent.branch(before))
            (void)agent.append_custom({{"refused", true}});
    }

    void send_question(const Address& address, const ma::Agent& agent) {
        for (const ma::WaitingCall& waiting : agent.session().waiting())
            send(address, "question",
                 {{"id", waiting.id}, {"tool", waiting.call.name}, {"input", waiting.call.input}});
    }

    // Saved output and background jobs go when these tools do.
    static ma::Tools fresh_tools() {
        ma::Tools tools = ma::coding_tools();
        tools.add(ma::list_dir_tool());
        return tools;
    }

    // A turn that a server tool paused comes as several replies, which are joined. Without a text, it
    // resumes.
    ma::Result<std::string> ask(ma::Agent& agent, const std::optional<std::string>& text) const {
        std::string answer;
        const auto unsubscribe = agent.on<ma::MessageEvent>([&](const ma::MessageEvent& event) {
            event.message.role == ma::Role::user ? answer.clear() : void(answer += event.message.text());
        });
        const ma::RunResult run = text ? agent.prompt(*text, stop_) : agent.resume(stop_);
        unsubscribe();
        if (!run) return *run.error;
        return answer;
    }

    ma::ToolResult spawn(const Address& address, const std::string& task, int chain) {
        if (chain > max_tasks_in_a_chain)
            return ma::ToolResult::error("Too many tasks in a row; do it yourself.");
        if (++background_tasks_ > max_background_tasks) {
            --background_tasks_;
            return ma::ToolResult::error("Too many background tasks are running; do it yourself.");
        }
        const std::string name = "task " + std::to_string(++tasks_started_);
        pool_.add(name, [this, address, task, name, chain] {
            ma::AgentOptions options = options_;
            if (options.approve) {
                options.approve = [](const ma::Approval& approval) {
                    needs_approval(approval) ? approval.deny("a background task cannot ask the user")
                                             : approval.allow();
                };
            }
            ma::Agent agent(options);
            agent.set_tools(fresh_tools());
            const ma::Result<std::string> answer = ask(agent, task);
            const std::string report = "[Background " + name + ": " + task + "]\n" +
                                       (answer ? *answer : "It failed: " + to_string(answer.error()));
            pool_.add(address.key(), [this, address, report, chain] {
                converse(address, {report, {}, {}}, chain);
                --background_tasks_;
            });
        });
        return "Started " + name + ".";
    }

    void send(const Address& address, const char* field, const ma::Json& value) {
        const ma::Json line = {{"channel", address.channel}, {"chat", address.chat}, {field, value}};
        const std::lock_guard<std::mutex> lock(output_mutex_);
        std::cout << line.dump(-1, ' ', true, ma::Json::error_handler_t::replace) << std::endl;
        if (!std::cout) stop_.cancel();
    }

    const ma::AgentOptions options_;
    Conversations& conversations_;
    const ma::CancelToken stop_;
    std::mutex output_mutex_;
    std::atomic<int> background_tasks_{0};
    std::atomic<std::uint64_t> tasks_started_{0};
    KeyedPool pool_{workers, max_waiting};  // last, so that its jobs end before the rest goes
};

// A signal cancels the token, which aborts every run, and wakes the reader through a pipe.
const ma::CancelToken stop;
std::atomic<int> stop_signal{0};
int wake_pipe[2];

void on_signal(int number) {
    stop.cancel();
    if (stop_signal.exchange(number) == 0) ::close(wake_pipe[1]);
}

// Reads to the end of input; after a signal, only what has been written already, so that it gets its answer.
void read_lines(Hub& hub) {
    std::string line;
    std::vector<char> buffer(65536);
    for (int reads_left = 16; reads_left > 0; reads_left -= stop.cancelled() ? 1 : 0) {
        pollfd waits[] = {{STDIN_FILENO, POLLIN, 0}, {wake_pipe[0], POLLIN, 0}};
        if (::poll(waits, 2, -1) < 0) continue;
        if (waits[0].revents == 0) break;
        const ssize_t size = ::read(STDIN_FILENO, buffer.data(), buffer.size());
        if (size <= 0) break;
        for (const char c : std::string_view(buffer.data(), static_cast<std::size_t>(size))) {
            if (c == '\n') hub.take_line(std::exchange(line, {}));
            if (c != '\n' && line.size() <= max_line) line += c;
        }
    }
    hub.take_line(line);
}

}  // namespace

int main(int argc, char** argv) {
    ma::AnthropicOptions provider;
    ma::AgentOptions options;
    std::string directory = "sessions";
    std::string postgres;
    const std::map<std::string, std::string*> values = {{"--base-url", &provider.base_url},
                                                        {"--model", &options.model},
                                                        {"--session-dir", &directory},
                                                        {"--postgres", &postgres}};
    for (int i = 1; i < argc; ++i) {
        const std::string flag = argv[i];
        if (flag == "--web") {
            provider.server_tools = {
                {{"type", "web_search_20250305"}, {"name", "web_search"}, {"max_uses", 5}},
                {{"type", "web_fetch_20250910"}, {"name", "web_fetch"}, {"max_uses", 5}}};
        } else if (flag == "--ask") {
            options.approve = [](const ma::Approval& approval) {
                needs_approval(approval) ? approval.defer() : approval.allow();
            };
        } else if (values.count(flag) != 0 && i + 1 < argc) {
            *values.at(flag) = argv[++i];
        } else {
            if (flag != "--help")
                std::cerr << "hub: unknown flag, or one without its value: " << flag << '\n';
            std::cerr << "Usage: hub [--base-url URL] [--model ID] [--session-dir DIR | --postgres URL] "
                         "[--web] [--ask]\n";
            return flag == "--help" ? 0 : 2;
        }
    }
    options.provider = ma::anthropic_provider(provider);
    options.max_turns = 20;
    options.project_context = [](const ma::CancelToken& cancel) {
        return ma::render_project_context(ma::gather_project_context({}, cancel));
    };

    if (const ma::Result<> ready = postgres.empty() ? ma::Result<>() : PostgresStore::set_up(postgres);
        !ready) {
        std::cerr << "hub: " << to_string(ready.error()) << '\n';
        return 1;
    }

    if (::pipe(wake_pipe) != 0) return 1;
    std::signal(SIGPIPE, SIG_IGN);
    std::signal(SIGTERM, on_signal);
    std::signal(SIGINT, on_signal);
    if (std::signal(SIGHUP, on_signal) == SIG_IGN) std::signal(SIGHUP, SIG_IGN);  // under nohup
    {
        Conversations conversations(options, directory, postgres, stop);
        Hub hub(options, conversations, stop);
        read_lines(hub);
    }
    return stop_signal != 0 ? 128 + stop_signal : stop.cancelled() ? 1 : 0;
}
