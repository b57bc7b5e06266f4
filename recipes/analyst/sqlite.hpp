// The little of SQLite that the analyst needs, and a SessionStore on it.
#pragma once

#include <sqlite3.h>

#include "mini_agent.hpp"

namespace ma = mini_agent;

using Database = std::shared_ptr<sqlite3>;
using Statement = std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)>;

inline ma::Error last_error(const Database& db) { return {ma::ErrorKind::file, sqlite3_errmsg(db.get())}; }

inline ma::Result<Database> open_database(const std::string& path, int flags, const char* first_statements) {
    sqlite3* opened = nullptr;
    const int status = sqlite3_open_v2(path.c_str(), &opened, flags, nullptr);
    const Database db(opened, sqlite3_close);
    if (status == SQLITE_OK) sqlite3_busy_timeout(opened, 5000);
    if (status == SQLITE_OK && sqlite3_exec(opened, first_statements, nullptr, nullptr, nullptr) == SQLITE_OK)
        return db;
    return ma::Error{ma::ErrorKind::file, "Cannot open " + path + ": " + last_error(db).message};
}

// Runs one statement, and passes on each row while `take` returns true.
inline ma::Result<> run_sql(const Database& db, const std::string& sql,
                            const std::vector<std::string>& values,
                            const std::function<bool(sqlite3_stmt*)>& take = nullptr) {
    sqlite3_stmt* prepared = nullptr;
    if (sqlite3_prepare_v2(db.get(), sql.c_str(), -1, &prepared, nullptr) != SQLITE_OK) return last_error(db);
    if (!prepared) return ma::Error{ma::ErrorKind::invalid_argument, "There is no statement"};
    const Statement statement(prepared, sqlite3_finalize);
    int position = 0;
    for (const std::string& value : values)
        sqlite3_bind_text(prepared, ++position, value.c_str(), -1, nullptr);
    int status = sqlite3_step(prepared);
    while (status == SQLITE_ROW && take && take(prepared)) status = sqlite3_step(prepared);
    return status == SQLITE_ROW || status == SQLITE_DONE ? ma::Result<>() : last_error(db);
}

inline std::string text_at(sqlite3_stmt* row, int column) {
    const unsigned char* text = sqlite3_column_text(row, column);
    return text ? reinterpret_cast<const char*>(text) : "";
}

// One conversation in a table of many. Lines are numbered, so the primary key stops a second writer.
class SqliteStore : public ma::SessionStore {
public:
    static ma::Result<Database> open(const std::string& path) {
        return open_database(path, SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE,
                             "create table if not exists lines (chat text, number integer, line text, "
                             "primary key (chat, number))");
    }

    SqliteStore(Database db, std::string chat) : db_(std::move(db)), chat_(std::move(chat)) {}

    ma::Result<> load(const std::function<void(std::string_view)>& take) override {
        return run_sql(db_, "select line from lines where chat = ? order by number", {chat_},
                       [&](sqlite3_stmt* row) {
                           take(text_at(row, 0));
                           ++count_;
                           return true;
                       });
    }

    // One statement is one transaction, and is on the disk when it returns.
    ma::Result<> append(const std::vector<std::string>& lines) override {
        ma::Result<> done = run_sql(db_, "insert into lines select ?, ? + key, value from json_each(?)",
                                    {chat_, std::to_string(count_), ma::Json(lines).dump()});
        if (done) count_ += lines.size();
        return done;
    }

private:
    Database db_;
    std::string chat_;
    std::size_t count_ = 0;
};
