// What a Workspace does unless it is overridden.
#include "workspace/workspace.hpp"

#include <mutex>
#include <set>

#include "core/shared.hpp"
#include "workspace/wait_for_lock.hpp"

namespace mini_agent {

struct Workspace::LockedPaths {
    bool try_add(const std::string& path) {
        const std::lock_guard guard(mutex);
        return paths.insert(path).second;
    }

    void remove(const std::string& path) {
        const std::lock_guard guard(mutex);
        paths.erase(path);
    }

    std::mutex mutex;
    std::set<std::string> paths;
};

Workspace::Workspace(std::shared_ptr<Workspace> inner)
    : inner_(std::move(inner)), locked_(detail::new_shared<LockedPaths>()) {}

std::string Workspace::resolve(const std::string& path) {
    if (inner_) return inner_->resolve(path);
    const auto name =
        (detail::to_path(folder()) / detail::to_path(path)).lexically_normal().generic_u8string();
    return {name.begin(), name.end()};
}

Result<std::shared_ptr<void>> Workspace::lock(const std::string& path, const CancelToken& cancel) {
    if (inner_) return inner_->lock(path, cancel);
    return detail::guarded([&] {
        detail::wait_for_lock(path, cancel, [&] { return locked_->try_add(path); });
        const auto unlock = [locked = locked_, path](void* /*same*/) { locked->remove(path); };
        return std::shared_ptr<void>(locked_.get(), unlock);
    });
}

}  // namespace mini_agent
