// Answers a question about an SQLite database: analyst DATABASE QUESTION [SESSIONS [CHAT]]
// It keeps its conversations in SQLite and speaks through libcurl, so the library is built with
// MINI_AGENT_NO_HTTP.
#include <csignal>
#include <iostream>

#include "curl_transport.hpp"
#include "sqlite.hpp"

namespace {

enum class Certainty { sure, unsure };
void describe(ma::Params& p, Certainty& certainty) {
    p.names(certainty, {{"sure", Certainty::sure}, {"unsure", Certainty::unsure}});
}

struct Answer {
    std::string text;
    std::string sql;
    Certainty certainty = Certainty::unsure;

    void describe(ma::Params& p) {
        p.required("text", text, "The answer, in one or two sentences");
        p.required("sql", sql, "The query that shows it");
        p.required("certainty", certainty);
    }
};

struct Query {
    std::string sql;
    void describe(ma::Params& p) {
        p.required("sql", sql, "One SELECT statement; sqlite_schema lists the tables");
    }
};

ma::ToolResult run_query(const Database& db, const Query& query, ma::CancelToken cancel) {
    constexpr int max_rows = 200;
    sqlite3_progress_handler(
        db.get(), 1000, [](void* token) { return static_cast<ma::CancelToken*>(token)->cancelled() ? 1 : 0; },
        &cancel);
    std::string table;
    int rows = 0;
    const ma::Result<> done = run_sql(db, query.sql, {}, [&](sqlite3_stmt* row) {
        const int columns = sqlite3_column_count(row);
        for (int i = 0; rows == 0 && i < columns; ++i)
            table.append(sqlite3_column_name(row, i)) += i + 1 < columns ? '\t' : '\n';
        if (++rows > max_rows) return false;
        for (int i = 0; i < columns; ++i) table.append(text_at(row, i)) += i + 1 < columns ? '\t' : '\n';
        return true;
    });
    sqlite3_progress_handler(db.get(), 0, nullptr, nullptr);
    if (!done) return ma::ToolResult::error(done.error().message);
    return rows == 0 ? "No rows." : rows > max_rows ? table + "[More rows are left out.]" : table;
}

const ma::CancelToken interrupted;

int fail(const ma::Error& error) {
    std::cerr << to_string(error) << '\n';
    return interrupted.cancelled() ? 130 : 1;
}

}  // namespace

int main(int argc, char** argv) {
    if (argc < 3 || argc > 5) return std::cerr << "Usage: analyst DATABASE QUESTION [SESSIONS [CHAT]]\n", 2;
    const ma::Result<Database> data =
        open_database(argv[1], SQLITE_OPEN_READONLY, "select 1 from sqlite_schema");
    if (!data) return fail(data.error());
    sqlite3_limit(data->get(), SQLITE_LIMIT_ATTACHED, 0);  // the model may reach no other file
    const ma::Result<Database> sessions = SqliteStore::open(argc > 3 ? argv[3] : ":memory:");
    if (!sessions) return fail(sessions.error());
    ma::Result<ma::Session> session =
        ma::Session::open(std::make_unique<SqliteStore>(*sessions, argc > 4 ? argv[4] : "default"));
    if (!session) return fail(session.error());

    ma::AnthropicOptions server;
    server.transport = CurlTransport();
    ma::AgentOptions options;
    options.provider = ma::anthropic_provider(server);
    options.system_prompt =
        "You answer questions about an SQLite database. Look at the data before you answer.";
    options.tools = {ma::Tool("query", "Run a query that only reads",
                              [&](const Query& query, const ma::ToolContext& context) {
                                  return run_query(*data, query, context.cancel);
                              })};
    options.budget.tokens = 500000;

    ma::Agent agent(options, std::move(*session));
    std::signal(SIGPIPE, SIG_IGN);
    std::signal(SIGINT, [](int) { interrupted.cancel(); });
    const ma::Result<Answer> answer = agent.prompt_as<Answer>(argv[2], interrupted);
    if (!answer) return fail(answer.error());
    std::cout << ma::Json{{"answer", answer->text},
                          {"sql", answer->sql},
                          {"sure", answer->certainty == Certainty::sure}}
              << '\n';
    return 0;
}
