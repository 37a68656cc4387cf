/* sqlite [ROWS]: fills, indexes, queries and updates an in-memory SQLite database. */
#include "common.h"

#include "sqlite3.h"

static const char *const statements[] = {
    "CREATE INDEX by_customer ON orders(customer, amount)",
    "SELECT count(*), sum(amount), min(note), max(note) FROM orders",
    "SELECT region, count(*), avg(amount) FROM orders JOIN customers ON customer = customers.id GROUP BY region",
    "SELECT name, (SELECT max(amount) FROM orders WHERE customer = customers.id) FROM customers ORDER BY name",
    "SELECT id, upper(note) FROM orders WHERE note LIKE '%7%3%' ORDER BY amount DESC, id LIMIT 20",
    "UPDATE orders SET amount = amount * 11 / 10, note = note || '+' WHERE id % 3 = 0",
    "DELETE FROM orders WHERE amount % 5 = 0",
    "SELECT customer, sum(amount) AS total FROM orders GROUP BY customer ORDER BY total DESC, customer LIMIT 10",
    "PRAGMA integrity_check",
};

static int add_row(void *context, int columns, char **values, char **names) {
    (void)names;
    uint32_t *sum = context;
    for (int i = 0; i < columns; i++)
        if (values[i])
            *sum = checksum(*sum, values[i], strlen(values[i]));
    return 0;
}

static uint32_t execute(sqlite3 *db, const char *sql) {
    uint32_t sum = CHECKSUM_START;
    if (sqlite3_exec(db, sql, add_row, &sum, NULL) != SQLITE_OK)
        fail(sqlite3_errmsg(db));
    return sum;
}

/* Runs an INSERT `count` times, with two random numbers as its parameters. */
static void insert(sqlite3 *db, const char *sql, int count, int first_limit, int second_limit) {
    sqlite3_stmt *statement;
    if (sqlite3_prepare_v2(db, sql, -1, &statement, NULL) != SQLITE_OK)
        fail(sqlite3_errmsg(db));
    uint64_t seed = count;
    for (int i = 0; i < count; i++) {
        sqlite3_bind_int(statement, 1, 1 + next_random(&seed) % first_limit);
        sqlite3_bind_int(statement, 2, 1 + next_random(&seed) % second_limit);
        if (sqlite3_step(statement) != SQLITE_DONE)
            fail(sqlite3_errmsg(db));
        sqlite3_reset(statement);
    }
    sqlite3_finalize(statement);
}

int main(int argc, char **argv) {
    int orders = size_argument(argc, argv, 1, 7000);
    int customers = orders / 10 + 1;
    sqlite3 *db;
    if (sqlite3_open(":memory:", &db) != SQLITE_OK)
        fail("cannot open the database");
    execute(db, "CREATE TABLE customers(id INTEGER PRIMARY KEY, name TEXT, region INTEGER);"
                "CREATE TABLE orders(id INTEGER PRIMARY KEY, customer INTEGER, amount INTEGER, note TEXT);"
                "BEGIN");
    insert(db, "INSERT INTO customers(name, region) VALUES (printf('customer %x', ?1), ?2)", customers, 1000000, 12);
    insert(db, "INSERT INTO orders(customer, amount, note) VALUES (?1, ?2, 'order ' || (?1 * ?2))", orders, customers, 10000);
    execute(db, "COMMIT");
    for (size_t i = 0; i < sizeof statements / sizeof *statements; i++) {
        uint32_t sum = execute(db, statements[i]);
        printf("statement %zu: checksum %08x, %d changes so far\n", i, sum, sqlite3_total_changes(db));
    }
    return sqlite3_close(db) != SQLITE_OK;
}
