#include "tools/workspace.hpp"

namespace mini_agent {

static Error not_offered(const char* what) {
    return {ErrorKind::file, std::string("This workspace cannot ") + what};
}

Result<std::uint64_t> Workspace::read(const std::string& path, const Take& take, const CancelToken& cancel) {
    return inner_ ? inner_->read(path, take, cancel) : not_offered("read files");
}

Result<> Workspace::write(const std::string& path, std::string_view bytes, const CancelToken& cancel) {
    return inner_ ? inner_->write(path, bytes, cancel) : not_offered("write files");
}

Result<> Workspace::remove(const std::string& path, const CancelToken& cancel) {
    return inner_ ? inner_->remove(path, cancel) : not_offered("remove files");
}

Result<std::vector<std::string>> Workspace::list(const std::string& path, const CancelToken& cancel) {
    return inner_ ? inner_->list(path, cancel) : not_offered("list folders");
}

Result<CommandEnd> Workspace::run(const std::string& command, std::chrono::milliseconds timeout,
                                  const Output& output, const CancelToken& cancel) {
    return inner_ ? inner_->run(command, timeout, output, cancel) : not_offered("run commands");
}

std::string Workspace::resolve(const std::string& path) {
    if (inner_) return inner_->resolve(path);
    const auto name =
        (detail::to_path(folder()) / detail::to_path(path)).lexically_normal().generic_u8string();
    return {name.begin(), name.end()};
}

std::string Workspace::folder() { return inner_ ? inner_->folder() : "/"; }
std::string Workspace::shell() { return inner_ ? inner_->shell() : "bash"; }
std::shared_ptr<void> Workspace::hold() { return inner_ ? inner_->hold() : nullptr; }

}  // namespace mini_agent
