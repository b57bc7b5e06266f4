// Runs the checks for stores on those of the recipes: store-check sqlite FILE, or store-check postgres URL.
// Without arguments, it prints what a build without HTTP says to a host that has set no transport.
#include "../../recipes/store_check.hpp"

#include <iostream>

#include "../../recipes/analyst/sqlite.hpp"
#include "../../recipes/hub/postgres_store.hpp"

int main(int argc, char** argv) {
    if (argc != 3) return std::cout << to_string(*ma::Agent().prompt("Hi").error), 2;
    const bool is_sqlite = argv[1] == std::string("sqlite");
    if (!is_sqlite && !PostgresStore::set_up(argv[2])) return 1;
    const std::vector<std::string> faults = check_store([&]() -> std::unique_ptr<ma::SessionStore> {
        if (is_sqlite) return std::make_unique<SqliteStore>(*SqliteStore::open(argv[2]), "checked");
        return std::make_unique<PostgresStore>(argv[2], "checked", ma::CancelToken());
    });
    for (const std::string& fault : faults) std::cerr << "Does not hold: " << fault << '\n';
    return faults.empty() ? 0 : 1;
}
