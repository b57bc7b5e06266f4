// The parts of file.hpp that are the same on every system.
#include "os/file.hpp"

#include "core/failure.hpp"
#include "core/text.hpp"

namespace mini_agent::detail {

Location beside(Location where, const std::string& name) {
    where.path.replace_filename(name);
    where.name.replace_filename(name);
    return where;
}

void overwrite(File& file, std::string_view content) {
    const std::uint64_t old_size = file.size();
    const auto shared = static_cast<std::size_t>(std::min<std::uint64_t>(old_size, content.size()));
    try {
        // What needs new space goes first, so that a full disk leaves the old content alone.
        file.write_at(shared, content.substr(shared));
        file.sync();
    } catch (const Failure&) {
        file.truncate(old_size);
        throw;
    }
    file.truncate(content.size());  // before any old byte changes, as Windows refuses it for a mapped file
    file.write_at(0, content.substr(0, shared));
    file.sync();
}

}  // namespace mini_agent::detail
