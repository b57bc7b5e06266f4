// A workspace without a disk. It gives files in odd pieces.
#pragma once

#include <set>

#include "support.hpp"

struct MemoryWorkspace : ma::Workspace {
    ma::Result<std::uint64_t> read(const std::string& path, const Take& take,
                                   const ma::CancelToken&) override {
        if (files.count(path) == 0) return missing(path);
        const std::string_view bytes = files[path];
        for (std::size_t at = 0, size = 1; at < bytes.size() && take(bytes.substr(at, size)); size *= 3)
            at += size;
        return bytes.size();
    }
    ma::Result<> write(const std::string& path, std::string_view bytes, const ma::CancelToken&) override {
        if (path == unwritable) return ma::Error{ma::ErrorKind::file, "The disk is full"};
        files[path] = bytes;
        return {};
    }
    ma::Result<> remove(const std::string& path, const ma::CancelToken&) override {
        return files.erase(path), ma::Result<>();
    }
    ma::Result<Strings> list(const std::string& path, const ma::CancelToken&) override {
        const std::string start = path.back() == '/' ? path : path + "/";
        std::set<std::string> names;
        for (const auto& [name, bytes] : files) {
            const std::size_t slash = name.find('/', start.size());
            if (name.rfind(start, 0) == 0)
                names.insert(name.substr(0, slash + 1 == 0 ? slash : slash + 1).substr(start.size()));
        }
        if (names.empty() && start != "/") return missing(path);
        return Strings(names.begin(), names.end());
    }

    static ma::Error missing(const std::string& path) {
        return {ma::ErrorKind::not_found, "Cannot open " + path + ": No such file or directory"};
    }

    std::map<std::string, std::string> files;  // by names that begin with a slash
    std::string unwritable;
};
