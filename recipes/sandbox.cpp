// Commands and file tools inside bubblewrap. The model sees the project as /work, and the system's programs
// read-only. It has no network and no home folder. See docs/recipes.md.
#include <unistd.h>

#include <fstream>
#include <iostream>
#include <mutex>

#include "mini_agent.hpp"

namespace ma = mini_agent;
namespace fs = std::filesystem;

namespace {

// Everything is a command in the sandbox, so a link that the model makes there cannot lead a file tool out.
// With "docker exec" as the launcher, the same serves for a container.
class Sandbox : public ma::Workspace {
public:
    // `exchange` is a private folder, through which the bytes of a write go in.
    Sandbox(const fs::path& project, fs::path exchange)
        : Workspace(ma::local_workspace(project, inside(project, exchange))),
          exchange_(std::move(exchange)) {}

    std::string folder() override { return "/work"; }

    std::string resolve(const std::string& path) override {
        std::string name;
        const bool found = static_cast<bool>(script(path, R"(realpath -mz -- "$p")", collect(name), {}));
        return found ? name.substr(0, name.find('\0')) : (fs::path("/work") / path).string();
    }

    ma::Result<std::uint64_t> read(const std::string& path, const Take& take,
                                   const ma::CancelToken& cancel) override {
        std::uint64_t size = 0;
        bool wanted = true;
        const auto pass_on = [&](std::string_view bytes) {
            size += bytes.size();
            wanted = wanted && take(bytes);
        };
        const auto done = script(
            path,
            R"([ -e "$p" ] || exit 44; [ -f "$p" ] || { echo "Not a regular file" >&2; exit 1; }; cat "$p")",
            pass_on, cancel);
        if (!done) return done.error();
        return size;
    }

    ma::Result<> write(const std::string& path, std::string_view bytes,
                       const ma::CancelToken& cancel) override {
        const std::lock_guard<std::mutex> lock(mutex_);
        if (!(std::ofstream(exchange_ / "bytes", std::ios::binary) << bytes << std::flush))
            return ma::Error{ma::ErrorKind::file, "Cannot write to " + exchange_.string()};
        return script(path,
                      R"(mkdir -p "${p%/*}/" && t=$(mktemp "${p%/*}/.XXXXXX") || exit; trap 'rm -f "$t"' EXIT
            cat /exchange/bytes >"$t" && { chmod --reference="$p" "$t" 2>/dev/null || chmod =rw "$t"; } && mv -T "$t" "$p")",
                      nullptr, cancel);
    }

    ma::Result<> remove(const std::string& path, const ma::CancelToken& cancel) override {
        return script(path, R"(rm "$p")", nullptr, cancel);
    }

    ma::Result<std::vector<std::string>> list(const std::string& path,
                                              const ma::CancelToken& cancel) override {
        std::string all;
        const auto done =
            script(path, R"([ -e "$p" ] || exit 44; cd "$p" && ls -Ap --zero | head -zn 100000)",
                   collect(all), cancel);
        if (!done) return done.error();
        std::vector<std::string> names;
        for (std::size_t at = 0; at < all.size(); at += names.back().size() + 1)
            names.emplace_back(all.c_str() + at);
        return names;
    }

private:
    using Sink = std::function<void(std::string_view)>;
    static Sink collect(std::string& text) {
        return [&text](std::string_view bytes) { text += bytes; };
    }

    static ma::WorkspaceOptions inside(const fs::path& project, const fs::path& exchange) {
        ma::WorkspaceOptions options;
        options.environment = {{"PATH=/usr/bin:/bin", "HOME=/tmp", "LC_ALL=C.UTF-8"}};
        options.launcher = {"bwrap",   "--unshare-all", "--cap-drop", "ALL",    "--die-with-parent",
                            "--dev",   "/dev",          "--tmpfs",    "/tmp",   "--bind",
                            project,   "/work",         "--ro-bind",  exchange, "/exchange",
                            "--chdir", "/work"};
        for (const char* system : {"/usr", "/bin", "/lib", "/lib64", "/etc/alternatives"})
            options.launcher.insert(options.launcher.end(), {"--ro-bind-try", system, system});
        options.launcher.insert(options.launcher.end(), {"--remount-ro", "/"});
        return options;
    }

    // Runs the lines with the path in $p, where it stays text. They exit with 44 for a missing file.
    ma::Result<> script(const std::string& path, const std::string& lines, const Sink& take,
                        const ma::CancelToken& cancel) {
        std::string command = "p='", complaint;
        for (const char c : path) command += c == '\'' ? R"('\'')" : std::string(1, c);
        const auto output = [&](std::size_t stream, std::string_view bytes) {
            if (stream == 0 && take) take(bytes);
            if (stream == 1) complaint += bytes;
        };
        const ma::Result<ma::CommandEnd> end =
            run(command + "'; " + lines, std::chrono::minutes(1), output, cancel);
        if (!end) return end.error();
        if (end->exit_code == 44) return ma::Error{ma::ErrorKind::not_found, path + " does not exist"};
        if (end->exit_code != 0)
            return ma::Error{ma::ErrorKind::file, "Cannot use " + path + ": " + complaint};
        return {};
    }

    const fs::path exchange_;
    std::mutex mutex_;
};

}  // namespace

int main(int argc, char** argv) {
    if (argc != 2) return std::cerr << "Usage: sandbox PROMPT\n", 2;
    std::string exchange = fs::temp_directory_path() / "sandbox-XXXXXX";
    if (!::mkdtemp(exchange.data())) return std::cerr << "Cannot make " << exchange << '\n', 1;

    ma::AgentOptions options;
    options.tools = ma::workspace_tools(std::make_shared<Sandbox>(fs::current_path(), exchange));
    const ma::RunResult run = ma::Agent(options).prompt(argv[1]);
    fs::remove_all(exchange);
    std::cout << (run ? run.message.text() : to_string(*run.error)) << '\n';
    return run ? 0 : 1;
}
