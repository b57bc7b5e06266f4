#include "files/earlier.hpp"

#include "files/names.hpp"
#include "files/record.hpp"

namespace mini_agent {
namespace detail {

// The hashes of the versions, and "" if there has been no file.
static std::set<std::string> replaced_versions(const Journal& journal, const std::string& path,
                                               const CancelToken& cancel) {
    std::set<std::string> hashes;
    if (is_missing(journal.records())) return hashes;
    for (const std::string& id : list_directory(journal.records(), SIZE_MAX)) {
        fail_if_cancelled(cancel);
        for (const Change& change : RecordReader::read(journal, id).value_or(std::vector<Change>())) {
            if (change.is_kept || change.name != name_in_folder(path, change.base.path)) continue;
            if (change.before.is_file()) hashes.insert(change.before.content);
            if (change.before.is_absent()) hashes.insert("");
        }
    }
    return hashes;
}

}  // namespace detail

Result<> read_earlier_versions(const std::string& path, const Workspace::Take& take,
                               const JournalOptions& options, const CancelToken& cancel) {
    using namespace detail;
    return guarded([&] {
        const Journal journal(options);
        for (const std::string& hash : replaced_versions(journal, path, cancel)) {
            fail_if_cancelled(cancel);
            const std::optional<std::string> bytes = hash.empty() ? "" : journal.load(hash);
            if (bytes && !take(*bytes)) return;
        }
    });
}

}  // namespace mini_agent
