// What the model knows of a file, for the guard on write.
//
// The model knows a version of a file if the request for its newest reply held all of it: as results of read,
// as its own write, or as its edits of a version that it knew. Each result notes what it has shown, as
// sightings. The guard is given those of the results that were in the request, so a summary, a view, a branch
// and an undo need no code here.
#pragma once

#include <map>
#include <set>

#include "core/json.hpp"
#include "core/text.hpp"

namespace mini_agent::detail {

// What one call has shown the model of one version of one file.
struct Sighting {
    enum class Kind {
        read,     // some lines of it
        write,    // all of it, as the model wrote it
        edit,     // how it differs from the version `other`
        warning,  // that it holds unseen text, which the content `other` would have replaced
    };

    Kind kind = Kind::read;
    std::string path{};     // as the workspace has resolved it
    std::string version{};  // this and `other` are fingerprints
    std::string other{};
    // For a read: `shown_lines` whole lines that follow the first `skipped_lines`, out of `total_lines`.
    std::int64_t skipped_lines = 0;
    std::int64_t shown_lines = 0;
    std::int64_t total_lines = 0;

    // It also holds where all three are 0, as for an image.
    bool has_all_lines() const { return skipped_lines == 0 && shown_lines == total_lines; }
    // If so, the model had it in mind before the call ran, and need not wait for the result.
    bool is_models_own() const { return kind == Kind::write || kind == Kind::edit; }
};

using Sightings = std::vector<Sighting>;

// In the order of Sighting::Kind.
static constexpr const char* sighting_kinds[] = {"read", "write", "edit", "warning"};

inline Json sightings_to_json(const Sightings& sightings) {
    Json list = Json::array();
    for (const Sighting& sighting : sightings) {
        Json json = make_object("by", sighting_kinds[static_cast<int>(sighting.kind)], "path", sighting.path,
                                "version", sighting.version);
        if (!sighting.other.empty()) json["other"] = sighting.other;
        if (sighting.kind == Sighting::Kind::read && !sighting.has_all_lines())
            json["lines"] = Json::array({sighting.skipped_lines, sighting.shown_lines, sighting.total_lines});
        list.push_back(std::move(json));
    }
    return list;
}

// What is not understood is passed over, so the model counts as knowing less.
inline Sightings sightings_from_json(const Json& list) {
    const auto is_count = [](const Json& number) {
        return number.is_number_integer() && number >= 0 && number < 1e15;
    };
    Sightings sightings;
    for (const Json& json : list) {
        const auto* name =
            std::find(std::begin(sighting_kinds), std::end(sighting_kinds), string_at(json, "by"));
        if (name == std::end(sighting_kinds)) continue;
        Sighting sighting;
        sighting.kind = static_cast<Sighting::Kind>(name - sighting_kinds);
        sighting.path = string_at(json, "path");
        sighting.version = string_at(json, "version");
        sighting.other = string_at(json, "other");
        if (const Json& lines = member(json, "lines"); !lines.is_null()) {
            if (!lines.is_array() || lines.size() != 3 || !all_of(lines, is_count)) continue;
            sighting.skipped_lines = lines[0];
            sighting.shown_lines = lines[1];
            sighting.total_lines = lines[2];
        }
        sightings.push_back(std::move(sighting));
    }
    return sightings;
}

// The versions whose pages add up to the whole file, in whatever order they were read.
static std::set<std::string> versions_read_whole(Sightings sightings) {
    remove_where(sightings, [](const Sighting& sighting) { return sighting.kind != Sighting::Kind::read; });
    std::multimap<std::int64_t, const Sighting*> pages;
    for (const Sighting& page : sightings) pages.emplace(page.skipped_lines, &page);

    std::map<std::string, std::int64_t> lines_from_start;
    std::set<std::string> whole;
    for (const auto& [skipped, page] : pages) {
        std::int64_t& lines = lines_from_start[page->version];
        if (skipped <= lines) lines = std::max(lines, skipped + page->shown_lines);
        if (lines >= page->total_lines) whole.insert(page->version);
    }
    return whole;
}

// `sightings` are those of one file, from the oldest on.
inline bool knows_version(const Sightings& sightings, const std::string& version) {
    std::set<std::string> known = versions_read_whole(sightings);
    for (const Sighting& sighting : sightings) {
        const bool edits_known = sighting.kind == Sighting::Kind::edit && known.count(sighting.other) != 0;
        if (sighting.kind == Sighting::Kind::write || edits_known) known.insert(sighting.version);
    }
    return known.count(version) != 0;
}

// Whether the guard has stopped this very write before, so that the model repeats it on purpose.
inline bool has_been_warned(const Sightings& sightings, const std::string& version,
                            const std::string& content) {
    return any_of(sightings, [&](const Sighting& sighting) {
        return sighting.kind == Sighting::Kind::warning && sighting.version == version &&
               sighting.other == content;
    });
}

}  // namespace mini_agent::detail
